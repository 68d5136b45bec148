"""From the files that a user names to a finished run, by whichever method the recipe names."""

import logging
from contextlib import ExitStack
from pathlib import Path
from typing import Any

from gatecap.errors import SetupError
from gatecap_trainer.data import text_report
from gatecap_trainer.data.corpus import build_corpus
from gatecap_trainer.data.labels import without
from gatecap_trainer.data.photos import Photos, list_photos
from gatecap_trainer.loop.distributed import Processes
from gatecap_trainer.models.image_encoder import load_image_encoder
from gatecap_trainer.progress import duration
from gatecap_trainer.readers.labels import read_labels
from gatecap_trainer.readers.texts import read_texts
from gatecap_trainer.recipes.loading import METHODS
from gatecap_trainer.runs.folder import DROPPED, claim, is_finished
from gatecap_trainer.runs.inputs import Inputs, read_referenced
from gatecap_trainer.runs.job import Job, R
from gatecap_trainer.runs.method import method_named
from gatecap_trainer.runs.trained import TrainedModel

log = logging.getLogger(__name__)

_COLLAPSED = 0.1  # the share of distinct captions


def prepare_job(recipe: R, inputs: Inputs, folder: Path, processes: Processes) -> Job[R]:
    """Read the inputs, and make every check that can be made before training."""
    method = method_named(recipe.method)
    method.check(recipe, inputs)
    if (inputs.val_images is None) != (inputs.val_captions is None):
        raise SetupError("--val-images and --val-captions go together.")
    texts = read_texts(inputs.text, inputs.column, inputs.encoding)
    corpus = build_corpus(texts.sentences, recipe.text)
    given = read_labels(inputs.labels, english=corpus.is_english) if inputs.labels else None
    labels = without(method.choose_labels(recipe, corpus, given), inputs.not_objects)
    if labels.is_empty and method.needs_objects(recipe):
        raise SetupError("this recipe has no object labels. Pass --labels with a list of names.")
    names = []
    if inputs.images:
        names = list_photos(inputs.images, recipe.photos.shuffle_seed)
        names = method.choose_photos(names, inputs, given)[: recipe.photos.most or None]

    encoder = load_image_encoder(recipe.encoder)
    photos = validation = None
    if inputs.images:
        photos = Photos.read(inputs.images, names, encoder.preprocessing)
    if inputs.val_images and inputs.val_captions:
        validation = read_referenced(inputs.val_images, inputs.val_captions, encoder.preprocessing)
    return Job(recipe, texts, corpus, labels, encoder, photos, validation, folder, processes)


def describe_job(job: Job[R]) -> str:
    """What it will train on and how long that may take."""
    method = method_named(job.recipe.method)
    lines = [
        *text_report.describe_files(job.texts),
        *text_report.describe_sentences(job.corpus),
        *method.describe(job),
        *text_report.describe_labels(job.corpus, job.labels),
    ]
    costs = [cost for cost in method.estimate(job) if cost[1] >= 1]
    parts = ", ".join(f"{name} {duration(seconds)}" for name, seconds in costs)
    total = duration(sum(seconds for _, seconds in costs)) + f" ({parts})" * bool(parts)
    return "\n".join([*lines, f"Time to expect on {job.processes.device.type}: about {total}."])


def list_dropped(job: Job[R], *, dry_run: bool = False) -> None:
    """A dry run leaves the run's folder alone, and writes in the cache."""
    if job.processes.leads and job.corpus.dropped_lines:
        path = job.work_folder / DROPPED
        if dry_run:
            path = text_report.cached_list_for(job.work_folder)
        text_report.write_dropped(path, job.corpus, job.texts)
        log.info("The dropped lines and their reasons are in %s", path)


def train(job: Job[R], *, overwrite: bool = False) -> None:
    folder, processes = job.work_folder, job.processes
    with ExitStack() as held:
        if processes.leads:
            # The run that is overwritten may be of any method.
            stale = [x for name in METHODS for x in method_named(name).work_files]
            held.enter_context(claim(folder, job.recipe, job.digests(), overwrite, stale))
        if processes.leaders(is_finished(folder)):
            log.info("%s has already finished.", folder)
            return
        list_dropped(job)
        model = method_named(job.recipe.method).train(job)
        if model.scores.get("distinct", 1) < _COLLAPSED:
            log.warning(
                "Warning: the captions have collapsed to a few. Only %.0f%% of held-out examples "
                "got one of their own. Give more varied text, or raise fitting.epochs.",
                100 * model.scores["distinct"],
            )
        if processes.leads:
            model.save(folder, _provenance(job, model))
            log.info(
                "%s", "\n".join(text_report.describe_writable(model.manifest, job.labels.given))
            )


def _provenance(job: Job[R], model: TrainedModel) -> dict[str, Any]:
    files = [path.name for path in dict.fromkeys(x.given_as for x in job.texts.files)]
    return {
        "recipe": job.recipe.model_dump(),
        "text": {"files": files, "sentences": len(job.corpus.sentences)},
        "photos": len(job.photos or ()),
        "validation_pairs": len(job.validation.photos) if job.validation else 0,
        "detector": job.labels.detector,
        "pretrained": sorted(model.pretrained()),
        "digests": job.digests(),
        "validation": {name: round(score, 4) for name, score in model.scores.items()},
    }
