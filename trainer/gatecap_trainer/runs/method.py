"""What a training method must do, and the one place where a recipe's method is chosen."""

from collections.abc import Iterator
from importlib import import_module
from typing import Any, Protocol

from gatecap_trainer.data.corpus import Corpus
from gatecap_trainer.data.labels import LabelChoice
from gatecap_trainer.data.text_report import describe_vocabulary
from gatecap_trainer.readers.labels import LabelFile
from gatecap_trainer.recipes.loading import METHODS
from gatecap_trainer.runs.estimate import Cost
from gatecap_trainer.runs.folder import Run
from gatecap_trainer.runs.inputs import Inputs
from gatecap_trainer.runs.job import Job, R
from gatecap_trainer.runs.trained import TrainedModel


class Method(Protocol[R]):
    """`R` is the class of its recipes. A subclass inherits the usual photos and report."""

    # The stems of its checkpoints and other tensor files, which --overwrite removes.
    work_files: tuple[str, ...]

    def check(self, recipe: R, inputs: Inputs) -> None:
        """Raise a `SetupError` if these inputs cannot serve, before any of them is read."""

    def estimate(self, job: Job[R]) -> Iterator[Cost]:
        """The long steps of `train`, each timed by a short trial."""

    def train(self, job: Job[R]) -> TrainedModel:
        """Go on from whatever `job.work_folder` holds."""

    def load(self, run: Run) -> TrainedModel:
        """What `train` returned, from the files that it was saved as."""

    def choose_labels(self, recipe: R, corpus: Corpus, given: LabelFile | None) -> LabelChoice:
        """The objects that the model will know."""

    def needs_objects(self, recipe: R) -> bool:
        return True

    def describe(self, job: Job[R]) -> Iterator[str]:
        """For the report: how much of the text and the photos it can use."""
        yield describe_vocabulary(job.corpus)
        if job.photos:
            yield f"Photos: {len(job.photos):,}."

    def choose_photos(self, names: list[str], inputs: Inputs, given: LabelFile | None) -> list[str]:
        """The photos that it can learn from."""
        return names


def method_named(name: str) -> Method[Any]:
    method: Method[Any] = import_module(f"{METHODS[name]}.method").METHOD
    return method


def load_model(run: Run) -> TrainedModel:
    if run.recipe.method not in METHODS:
        from gatecap_trainer.older.runs import load_retired

        return load_retired(run)
    return method_named(run.recipe.method).load(run)
