"""`gatecap train` on the builder."""

from collections.abc import Iterator

import torch

from gatecap.errors import SetupError
from gatecap.text.labels import LabelTable
from gatecap_trainer.captioner.build import build, has_builtin_words, teachers_of
from gatecap_trainer.captioner.field.building import Given, field_teachers
from gatecap_trainer.captioner.field.estimate import builtin_writer_seconds, writer_seconds
from gatecap_trainer.captioner.field.model import FieldModel
from gatecap_trainer.captioner.field.words import object_labels
from gatecap_trainer.captioner.model import PlanningModel
from gatecap_trainer.captioner.names import builtin_names
from gatecap_trainer.captioner.settings import PlanningRecipe
from gatecap_trainer.data.corpus import Corpus
from gatecap_trainer.data.labels import NO_OBJECT, LabelChoice
from gatecap_trainer.readers.labels import LabelFile
from gatecap_trainer.runs.estimate import Cost, photo_costs, text_cost
from gatecap_trainer.runs.folder import Run
from gatecap_trainer.runs.inputs import Inputs
from gatecap_trainer.runs.job import Job
from gatecap_trainer.runs.method import Method
from gatecap_trainer.runs.trained import Saved, TrainedModel


class PlanningMethod(Method[PlanningRecipe]):
    work_files: tuple[str, ...] = ("tables", "judges", "writer")

    def check(self, recipe: PlanningRecipe, inputs: Inputs) -> None:
        if (inputs.labels or inputs.not_objects) and recipe.vocabulary.words == "builtin":
            raise SetupError(
                "this recipe has the built-in names only. Leave out --labels and --not-objects."
            )

    def choose_labels(
        self, recipe: PlanningRecipe, corpus: Corpus, given: LabelFile | None
    ) -> LabelChoice:
        if has_builtin_words(corpus, recipe, bool(given)):
            return LabelChoice("planner", LabelTable(x.label for x in builtin_names()), None, [])
        listed = given.labels if given else ()
        labels = object_labels(corpus, listed)
        table = LabelTable(labels or [NO_OBJECT], corpus.tokenizer)
        return LabelChoice("planner", table, given, labels[len(listed) :])

    def describe(self, job: Job[PlanningRecipe]) -> Iterator[str]:
        if job.validation:
            yield "--val-images is not used: this recipe has no best epoch to choose."
        if not has_builtin_words(job.corpus, job.recipe, bool(job.labels.given)):
            yield from super().describe(job)
        elif job.photos:
            yield "--images is not used: the built-in words need no photos."

    def needs_objects(self, recipe: PlanningRecipe) -> bool:
        return False

    def estimate(self, job: Job[PlanningRecipe]) -> Iterator[Cost]:
        recipe, tower = job.recipe, job.text_encoder(job.recipe.encoder)
        if has_builtin_words(job.corpus, recipe, bool(job.labels.given)):
            texts = teachers_of(job.corpus.sentences, recipe.topics.teachers)
            yield text_cost(tower, texts + [name.prompt for name in builtin_names()])
            yield "the writer", builtin_writer_seconds(job.corpus, recipe, job.processes.device)
        else:
            yield text_cost(tower, field_teachers(job.corpus, recipe.field))
            yield from photo_costs(job)
            yield "the writer", writer_seconds(job.corpus, recipe, job.processes.device)

    def train(self, job: Job[PlanningRecipe]) -> TrainedModel:
        names = job.labels.given.labels if job.labels.given else ()
        photos = None
        if job.photos and not has_builtin_words(job.corpus, job.recipe, bool(names)):
            with job.processes.leader_first():
                photos = torch.from_numpy(job.features(job.photos))
        given = Given(job.labels.table.labels, names, photos=photos)
        return build(job.corpus, job.recipe, job.work_folder, job.processes, given)

    def load(self, run: Run) -> TrainedModel:
        return (FieldModel if run.manifest.wording else PlanningModel).load(Saved.read(run))


METHOD = PlanningMethod()
