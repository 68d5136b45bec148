"""The sections that this method's recipes have. The values are those of an omitted key."""

from typing import Literal

from gatecap_trainer.recipes.schema import (
    BeamWidth,
    Count,
    CountOrNone,
    Positive,
    Recipe,
    Section,
    Share,
    Weight,
)


class StudentSettings(Section):
    ridge_penalty: Positive = 0.3
    word_pair_weight: Weight = 0.5


class Vocabulary(Section):
    # "builtin" says only the screened English words. "text" says the words of the text.
    # "auto" is "builtin" for a large English text that those cover, with no labels of its own.
    words: Literal["builtin", "text", "auto"] = "builtin"
    # Sentences drawn from the table of the world, for each phrase of a row.
    world: CountOrNone = 2
    # A name's row counts as this share of what is known about the name.
    world_share: Share = 0.4


class Topics(Section):
    teachers: Count = 4000  # the sentences that the text tower embeds
    world_teachers: CountOrNone = 1500
    dimensions: Count = 256
    sentences_a_topic: Count = 10
    neighbours: Count = 80
    temperature: Positive = 0.045
    # A topic among many like it is near every photo, and loses this share of its nearness to them.
    crowding_penalty: Weight = 0.25
    absence_penalty: Weight = 0.015
    whitening_power: Weight = 0.15


class Writing(Section):
    width: Count = 128
    state: Count = 192
    # The shares of the examples that are changed in each way: see `examples.py`.
    cut: Share = 0.2
    actionless: Share = 0.15
    renamed: Share = 0.15
    extended: Share = 0.08
    with_misfit: Share = 0.25
    with_stranger: Share = 0.12
    framed: Share = 0.03


class Calibration(Section):
    """The planner's weights belong to no word, so by default it keeps the built-in ones."""

    # To fit them again: the folder of the photos that `labels.jsonl` names, and files in it.
    folder: str = ""
    references: tuple[str, ...] = ("coco/captions_val.json",)
    subjects: tuple[str, ...] = ("subjects/everyday.tsv", "subjects/fine.tsv")
    stamped: CountOrNone = 70
    pages: CountOrNone = 45
    tiled: CountOrNone = 60
    rounds: Count = 2
    steps: Count = 2500


class Detail(Section):
    """See `gatecap.bundle.lexicon.Level`."""

    true: Share = 0.8
    mention: Positive = 0.18
    look_true: Share = 0.7
    look_mention: Positive = 0.27
    link_true: Share = 0.88
    least_words: CountOrNone = 7
    most_words: Count = 20
    most_things: Count = 3
    warn_below: Share = 0.6
    is_long: bool = False
    caution: Weight = 0.7


class Details(Section):
    short: Detail = Detail(mention=0.35, least_words=4, most_words=7)
    normal: Detail = Detail()
    full: Detail = Detail(
        mention=0.04,
        look_true=0.75,
        look_mention=0.1,
        link_true=0.8,
        least_words=12,
        most_words=30,
        most_things=8,
        warn_below=0.38,
        is_long=True,
        caution=0.0,
    )


class Field(Section):
    """How a text is learnt in its own words. Every value was chosen on validation photos."""

    # The text tower embeds this share of the sentences, within limits. A student does the rest.
    teacher_share: Share = 0.25
    least_teachers: Count = 800
    most_teachers: Count = 3000
    most_sentences: Count = 100_000
    most_words: Count = 6000
    least_photos: Count = 20
    dimensions: Count = 384
    whitening_power: Weight = 0.1
    sentences_a_topic: Count = 3
    width: Count = 64
    state: Count = 128
    dropout: Share = 0.25
    # The steps of an epoch.
    steps_a_sentence: Positive = 0.17
    least_steps: Count = 60
    most_steps: Count = 4000
    # These multiply the batch size and the learning rate of [fitting].
    batch_factor: Positive = 0.375
    rate_factor: Positive = 2.5
    least_beam_width: BeamWidth = 8
    warn_below: Share = 0.4
    # In an adapted model, a less familiar photo keeps its caption, if the text is English.
    least_familiarity: Share = 0.3


class PlanningRecipe(Recipe):
    vocabulary: Vocabulary = Vocabulary()
    student: StudentSettings = StudentSettings()
    topics: Topics = Topics()
    writing: Writing = Writing()
    field: Field = Field()
    calibration: Calibration = Calibration()
    detail: Details = Details()


RECIPE = PlanningRecipe
