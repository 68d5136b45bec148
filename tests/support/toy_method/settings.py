from gatecap_trainer.recipes.schema import Count, Recipe, Section


class Toy(Section):
    size: Count = 2


class ToyRecipe(Recipe):
    toy: Toy = Toy()


RECIPE = ToyRecipe
