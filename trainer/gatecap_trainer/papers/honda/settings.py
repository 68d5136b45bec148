"""The recipes of this method. Their sections, `mining` and `adversarial`, are in every recipe."""

from gatecap_trainer.recipes.schema import Recipe


class HondaRecipe(Recipe):
    pass


RECIPE = HondaRecipe
