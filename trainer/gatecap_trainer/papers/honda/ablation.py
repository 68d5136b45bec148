"""The ablations of Honda et al. (Tables 3 and 4), each a change of settings."""

import json
import logging
import shutil
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from gatecap import Caption
from gatecap.files import write_text
from gatecap_trainer.papers.honda.detection import Detection
from gatecap_trainer.papers.honda.method import FIRST_STAGE, METHOD, caption_seen
from gatecap_trainer.papers.honda.settings import HondaRecipe
from gatecap_trainer.recipes.loading import load_recipe
from gatecap_trainer.runs.folder import Run, claim
from gatecap_trainer.runs.job import Job, Referenced
from gatecap_trainer.training import train

log = logging.getLogger(__name__)

_PAPERS_ADVERSARIAL_STEPS = 1000


def run_variant(
    job: Job[HondaRecipe],
    recipe_name: str,
    changes: Sequence[str],
    variant: str,
    seed: int,
    test: Referenced,
) -> list[str]:
    """Train it, or find it trained, under `job.work_folder`; and caption `test`."""

    def trained(name: str, *settings: str, start_from: Path | None = None) -> Job[HondaRecipe]:
        recipe = load_recipe(recipe_name, [*changes, f"seed={seed}", *settings])
        assert isinstance(recipe, HondaRecipe)
        own = replace(job, recipe=recipe, work_folder=job.work_folder / f"{name}-{seed}")
        log.info("%s, seed %d", name, seed)
        if start_from and not own.work_folder.exists():
            with claim(own.work_folder, recipe, own.digests()):
                shutil.copy(start_from, own.work_folder)
        train(own)
        return own

    if variant == "with-feng":
        first_stage = (
            trained("full", "adversarial.steps=0").work_folder / f"{FIRST_STAGE}.safetensors"
        )
        steps = job.recipe.adversarial.steps or _PAPERS_ADVERSARIAL_STEPS
        own = trained(variant, f"adversarial.steps={steps}", start_from=first_stage)
    else:
        name = "full" if variant == "no-unique" else variant  # the rule acts only in decoding
        own = trained(name, "adversarial.steps=0", *_SETTINGS[name])

    captions = _caption(own, test, unique=variant != "no-unique")
    records = [
        json.dumps({"file_name": name} | caption.to_dict())
        for name, caption in zip(test.photos.names, captions, strict=True)
    ]
    write_text(job.work_folder / f"{variant}-{seed}.jsonl", "\n".join(records) + "\n")
    return [caption.text for caption in captions]


_SETTINGS = {
    "full": (),
    "no-gate-labels": ("fitting.gate_weight=0",),
    "no-gate": ("decoder.gate=none",),
    "no-image": ("decoder.sees=labels",),
}


def _caption(job: Job[HondaRecipe], test: Referenced, *, unique: bool) -> list[Caption]:
    model = METHOD.load(Run.open(job.work_folder))
    manifest = model.manifest
    manifest = replace(manifest, decoder=replace(manifest.decoder, unique=unique))
    seen = Detection(job, model.linear).perceive(test.photos)
    return caption_seen(model.condition, model.decoder, manifest, seen)
