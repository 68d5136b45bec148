"""The bundle that `adapt` starts from, with the weights that it reads back from its graphs."""

import os
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Self

import numpy as np
import onnx
import torch
from onnx import numpy_helper
from torch import Tensor
from torch.nn import functional as F

from gatecap.bundle.folder import DECODER, DETECTOR, Bundle, graph_file
from gatecap.bundle.manifest import Manifest
from gatecap.errors import SetupError
from gatecap.text.vocabulary import Vocabulary
from gatecap_trainer.adaptation.settings import AdaptRecipe, adapt_recipe
from gatecap_trainer.models.decoder import GatedDecoder
from gatecap_trainer.tensor_files import Tensors


@dataclass(frozen=True)
class Base:
    bundle: Bundle
    recipe: AdaptRecipe

    @classmethod
    def open(cls, name: str | os.PathLike[str]) -> Self:
        bundle = Bundle.open(None if name == "default" and not Path(name).is_dir() else name)
        recipe = bundle.manifest.provenance.get("recipe", {})
        if recipe.get("method") != "naming" or not bundle.manifest.grammar:
            raise SetupError(
                f"{bundle.folder} cannot be adapted. --model takes the default model, a bundle "
                "that `gatecap adapt` made, or one of the recipe `shipped`."
            )
        return cls(bundle, adapt_recipe(recipe))

    @property
    def manifest(self) -> Manifest:
        return self.bundle.manifest

    def graph(self, name: str) -> onnx.ModelProto:
        return onnx.load(self.bundle.verified(graph_file(name)))

    def weights(self, graph: str, *names: str) -> Tensors:
        stored = _weights(self.graph(graph))
        if lacking := [name for name in names if name not in stored]:
            raise SetupError(
                f'{self.bundle.folder} cannot be adapted: its {graph} has no "{lacking[0]}".'
            )
        return {name: stored[name] for name in names}

    @cached_property
    def means(self) -> Tensors:
        """Of everyday photos, and of their regions."""
        means = self.weights(DETECTOR, "photo_mean", "region_mean")
        return {name: mean.flatten() for name, mean in means.items()}

    @cached_property
    def directions(self) -> Tensor:
        """(built-in labels, features), of unit length."""
        return F.normalize(self.weights(DETECTOR, "codes")["codes"].T.float())

    @cached_property
    def about_things(self) -> Tensor:
        """A projection that keeps how labels differ, and so drops much of a photo's style."""
        axes: Tensor = torch.linalg.eigh(self.directions.T @ self.directions)[1]
        axes = axes[:, -self.recipe.own_names.example_dimensions :]
        return axes @ axes.T

    @cached_property
    def memory_axes(self) -> tuple[Tensor, Tensor]:
        """And the spread along them."""
        axes, spread = self.weights("memory", "memory.axes", "memory.spread").values()
        return axes, spread

    @cached_property
    def to_gist(self) -> Tensor:
        """(features, dimensions): from the encoder's space into the first decoder's condition."""
        axes, spread = self.memory_axes
        return axes / spread

    @cached_property
    def word_directions(self) -> Tensor:
        """(tokens, features): the mean of the sentences that use each, of unit length."""
        codes, axes = self.weights("verifier", "codes", "axes").values()
        return F.normalize(codes.T.float() @ axes.T)

    @cached_property
    def decoders(self) -> list[GatedDecoder]:
        """The first model's, and then each field's."""
        graph, fields = self.graph(DECODER), self.manifest.own_fields
        stored = _weights(graph)
        if not fields:  # The exporter stored this one weight transposed, under a name of its own.
            (product,) = (x for x in graph.graph.node if x.op_type == "MatMul")
            stored["decoder.context.weight"] = stored[product.input[1]].T
        decoders = []
        for number, words in enumerate([self.manifest.vocabulary, *(x.vocabulary for x in fields)]):
            prefix = f"decoders.{number}." if fields else "decoder."
            own = {k.removeprefix(prefix): x for k, x in stored.items() if k.startswith(prefix)}
            size = own["project.weight"].shape[1]
            decoders.append(GatedDecoder(self.recipe.decoder, size, len(Vocabulary(words))))
            decoders[-1].load_state_dict(own)
        return decoders


def _weights(model: onnx.ModelProto) -> Tensors:
    arrays = {x.name: numpy_helper.to_array(x) for x in model.graph.initializer}
    return {
        name.removesuffix(".half"): torch.tensor(x.astype("f") if x.dtype == np.float16 else x)
        for name, x in arrays.items()
    }
