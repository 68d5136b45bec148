"""The bundle that `adapt` starts from."""

import os
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from gatecap.bundle.folder import SPACE, Bundle
from gatecap.bundle.manifest import Manifest
from gatecap.errors import SetupError
from gatecap_trainer.captioner.settings import PlanningRecipe
from gatecap_trainer.recipes.loading import load_recipe
from gatecap_trainer.recipes.schema import Pretrained
from gatecap_trainer.tensor_files import Tensors, read_tensors


@dataclass(frozen=True)
class Base:
    bundle: Bundle
    recipe: PlanningRecipe  # for what is added to it
    space: Tensors  # where its concepts and everyday photos lie
    names: Tensors  # the same for the user's names, if it has any

    @classmethod
    def open(cls, name: str | os.PathLike[str]) -> Self:
        bundle = Bundle.open(None if name == "default" and not Path(name).is_dir() else name)
        if not bundle.has(SPACE):
            raise SetupError(
                f"{bundle.folder} cannot be adapted: an older release or a paper's recipe made it. "
                "Leave out --model, and give all your text and names again."
            )
        encoder = Pretrained(**bundle.manifest.provenance["recipe"]["encoder"])
        recipe = load_recipe("default", ["vocabulary.words=text"])
        assert isinstance(recipe, PlanningRecipe)
        recipe = recipe.model_copy(update={"encoder": encoder})
        stored = read_tensors(bundle.verified(SPACE))[0]
        return cls(bundle, recipe, stored["space"], stored.get("names", {}))

    @property
    def manifest(self) -> Manifest:
        return self.bundle.manifest
