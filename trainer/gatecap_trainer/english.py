"""The little English grammar that the trainer's parts share."""

import re

# Words that open a noun phrase, and are never its noun.
DETERMINERS = frozenset(
    (
        "a",
        "an",
        "the",
        "this",
        "some",
        "several",
        "many",
        "another",
        "each",
        "his",
        "her",
        "its",
        "their",
    )
)


def regular_plural(name: str) -> str:
    """Lists of names state their irregular plurals, and mean this rule where they state none."""
    if name.endswith(("s", "x", "z", "ch", "sh")):
        return f"{name}es"
    return re.sub("(?<=[^aeiou])y$", "ie", name) + "s"
