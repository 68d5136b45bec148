"""The training methods, by the name that a recipe's `method` gives.

Each is a folder with `settings.py`, whose `RECIPE` is the class of its recipes, and `method.py`,
whose `METHOD` trains. TOML files in it are built-in recipes. Only `method.py` may import torch,
which takes seconds that a misspelt recipe should not wait for.
"""

METHODS = {
    "consensus": "gatecap_trainer.methods.consensus",
    "naming": "gatecap_trainer.methods.naming",
    "planning": "gatecap_trainer.methods.planning",
    "objects": "gatecap_trainer.papers.honda",
}
