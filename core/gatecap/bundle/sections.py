"""The parts of a manifest that only some models have."""

from dataclasses import dataclass, field

# Entries of the vocabulary that stand for the photo's subject, in the singular and the plural.
SLOT, PLURAL_SLOT = "<name>", "<names>"


@dataclass(frozen=True)
class Grammar:
    """What it takes to write any label in English, and to end a caption well."""

    # For each label. A mass noun's is empty, and that of "scissors" is its name.
    plurals: tuple[str, ...]
    # The labels that take no "a".
    uncounted: tuple[int, ...]
    # The labels that the text puts after "on", after "in", and before "of".
    prepositions: dict[str, tuple[int, ...]]
    # The words that take "an".
    after_an: tuple[str, ...]
    # After an object, these begin the next phrase: "on", "sitting", "and".
    joiners: tuple[str, ...]
    # No sentence ends with one of these.
    unfinished: tuple[str, ...]


@dataclass(frozen=True)
class Verification:
    """How the graphs' evidence becomes confidence. Weights are those of logistic regressions."""

    # For each label, the index of its broader kind, or -1.
    kinds: tuple[int, ...]
    # These get no confidence.
    function_words: tuple[str, ...]
    # Each by the name of its signal: see `gatecap.older.confidence`.
    object_weights: dict[str, float]
    word_weights: dict[str, float]
    caption_weights: dict[str, float]
    # A word whose evidence is under `steer_below` loses this much for each nat that it lacks.
    steer: float = 0.0
    steer_below: float = 0.0
    # A caption stops before an object less confident than this. It needs a grammar.
    stop_below: float = 0.0
    # After the slot, it stops before any word less confident than this.
    stop_after_slot: float = 0.0
    # A caption less confident than this gets a warning.
    warn_below: float = 0.0
    # An unfamiliar photo gets its warning only under this: a rare thing may be named surely.
    unfamiliar_below: float = 1.0


@dataclass(frozen=True)
class Spelling:
    """How the training text writes its tokens. The defaults are sentence case."""

    # The words that have one form inside a sentence, such as "FILA" and "with".
    forms: dict[str, str] = field(default_factory=dict)
    # The form of a first word, where `capital_first` would not give it.
    openings: dict[str, str] = field(default_factory=dict)
    capital_first: bool = True
    capital_after_hyphen: bool = False
    capital_codes: bool = False  # "FS4663"
    apostrophe: str = "'"
    end: str = "."
    # Weights by feature, which are fixed for the format: see `gatecap.decoding.spelling`. A sum
    # over 0 gives a capital to a word that is not in `forms`, or puts that mark between two words.
    capitals: dict[str, float] = field(default_factory=dict)
    marks: dict[str, dict[str, float]] = field(default_factory=dict)
    # The commonest words.
    anchors: tuple[str, ...] = ()


@dataclass(frozen=True)
class Field:
    """Another way to write, which `adapt` learnt from a text, for the photos that are like it."""

    tokenizer: str
    vocabulary: tuple[str, ...]
    max_words: int
    # By the index of a label, the phrases of the text that name it, in the text's language.
    object_words: dict[int, tuple[str, ...]]
    # The words that the text uses twice in a sentence. A caption repeats no other.
    repeatable: tuple[str, ...]
    # Its `kinds` are empty, and stand for the model's.
    verification: Verification
    spelling: Spelling
    # The model that it was added to captions a less familiar photo. At 0 it captions none.
    least_familiarity: float
