"""`gatecap train` on the builder."""

from collections.abc import Iterator

from gatecap.errors import SetupError
from gatecap.text.labels import LabelTable
from gatecap_trainer.captioner.build import build, teachers_of
from gatecap_trainer.captioner.model import PlanningModel
from gatecap_trainer.captioner.names import builtin_names
from gatecap_trainer.captioner.settings import PlanningRecipe
from gatecap_trainer.data.corpus import Corpus
from gatecap_trainer.data.labels import LabelChoice
from gatecap_trainer.methods.base import Method
from gatecap_trainer.readers.labels import LabelFile
from gatecap_trainer.runs.estimate import Cost, text_cost
from gatecap_trainer.runs.folder import Run
from gatecap_trainer.runs.inputs import Inputs
from gatecap_trainer.runs.job import Job
from gatecap_trainer.runs.trained import Saved


class PlanningMethod(Method[PlanningRecipe]):
    work_files: tuple[str, ...] = ("tables", "judges", "writer")

    def check(self, recipe: PlanningRecipe, inputs: Inputs) -> None:
        if inputs.labels:
            raise SetupError("this recipe has the built-in names only. Leave out --labels.")

    def choose_labels(
        self, recipe: PlanningRecipe, corpus: Corpus, given: LabelFile | None
    ) -> LabelChoice:
        return LabelChoice("planner", LabelTable(x.label for x in builtin_names()), None, [])

    def estimate(self, job: Job[PlanningRecipe]) -> Iterator[Cost]:
        texts = teachers_of(job.corpus.sentences, job.recipe.topics.teachers)
        texts += [name.prompt for name in builtin_names()]
        yield text_cost(job.text_encoder(job.recipe.encoder), texts)

    def train(self, job: Job[PlanningRecipe]) -> PlanningModel:
        return build(job.corpus, job.recipe, job.work_folder, job.world)

    def load(self, run: Run) -> PlanningModel:
        return PlanningModel.load(Saved.read(run))


METHOD = PlanningMethod()
