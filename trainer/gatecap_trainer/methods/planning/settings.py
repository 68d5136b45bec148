"""The class of this method's recipes."""

from gatecap_trainer.captioner.settings import PlanningRecipe

RECIPE = PlanningRecipe
