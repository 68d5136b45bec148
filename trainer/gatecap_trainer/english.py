"""The little English grammar that the trainer's parts share."""

import re

# Words that open a noun phrase, and are never its noun.
DETERMINERS = frozenset(
    {"a", "an", "the", "this", "some", "several", "many", "another", "each"}
    | {"his", "her", "its", "their"}
)
# Numbers are not here: "two" can be wrong.
FUNCTION_WORDS = DETERMINERS | frozenset(
    word
    for group in (
        "that these those any every other both all no such few",
        "i you he she it we they me him us them my your our",
        "it's there's itself himself herself themselves who whom whose which what there here",
        "and or but nor so as if because than while when where not very too also",
        "am is are was were be been being has have had having do does did",
        "will would could may might should",
        "about above across after against along alongside amid among amongst around at atop away",
        "before behind below beneath beside besides between beyond by down during for from in",
        "inside into like near next of off on onto out outside over past through throughout to",
        "together toward towards under underneath up upon with within without",
        "front top",  # of "in front of" and "on top of"
    )
    for word in group.split()
)


def regular_plural(name: str) -> str:
    """What a list of names means where it states no plural.

    `inflect` cannot serve: stored runs and bundles rest on this rule, and its guesses may change.
    """
    if name.endswith(("s", "x", "z", "ch", "sh")):
        return f"{name}es"
    return re.sub("(?<=[^aeiou])y$", "ie", name) + "s"
