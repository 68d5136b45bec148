"""The settings that every recipe has. Each method adds sections of its own.

Each value here is what an omitted key means in stored recipes and runs, so it never changes. The
comments on the keys are the reference in docs/recipes.md.
"""

from typing import Annotated, Literal

from pydantic import BaseModel, ConfigDict, Field

from gatecap.options import MAX_WORDS, WIDEST_BEAM
from gatecap.text.tokenizer import TOKENIZERS

Count = Annotated[int, Field(ge=1)]
CountOrNone = Annotated[int, Field(ge=0)]
Positive = Annotated[float, Field(gt=0, allow_inf_nan=False)]
Weight = Annotated[float, Field(ge=0, allow_inf_nan=False)]
Share = Annotated[float, Field(ge=0, le=1)]
SomeShare = Annotated[float, Field(gt=0, le=1)]
Words = Annotated[int, Field(ge=1, le=MAX_WORDS)]
BeamWidth = Annotated[int, Field(ge=1, le=WIDEST_BEAM)]

AUTO = "auto"
SIGLIP = "google/siglip2-base-patch16-224"
# A pinned revision lets a bundle leave the weights out, and fetch exactly the same ones later.
_REVISIONS = {
    SIGLIP: "75de2d55ec2d0b4efc50b3e9ad70dba96a7b2fa2",
    "google/siglip-base-patch16-224": "7fd15f0689c79d79e38b1c2e2e2370a7bf2761ed",
}


class Section(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True)


class Pretrained(Section):
    name: str = SIGLIP  # on the Hugging Face hub or in a folder; or timm/NAME
    random_weights: bool = False  # to try a timm architecture offline

    @property
    def is_timm(self) -> bool:
        return self.name.startswith("timm/")

    @property
    def revision(self) -> str:
        return _REVISIONS.get(self.name, "main")


class Text(Section):
    tokenizer: str = "words"  # "scripts" for text without spaces, or "auto"
    min_words: Count = 5
    max_words: Words = 16
    min_count: Count = 15  # a rarer word is unknown
    max_unknown: Share = 0.0  # of a sentence's words
    keep_at_least: Share = 0.7  # the limits above are loosened to keep this share
    drop_non_descriptions: bool = False  # such as "there is no image here"
    english: bool | Literal["auto"] = True  # false uses no built-in names or plurals
    own_objects: bool | Literal["strict"] = True  # find object words; "strict" takes fewer
    shuffle_seed: CountOrNone = 0


class Photos(Section):
    most: CountOrNone = 1500  # 0 takes all
    shuffle_seed: CountOrNone = 0


class Detector(Section):
    threshold: Share = 0.5  # the least score of a detected object


class Fitting(Section):
    epochs: Count = 5
    patience: Count = 3  # epochs without a gain
    least_steps: Count = 1  # in an epoch
    batch_size: Count = 96  # over all processes
    learning_rate: Positive = 4e-3  # of AdamW
    schedule: Literal["decay", "constant"] = "decay"
    warm_up_share: SomeShare = 0.03
    weight_decay: Weight = 0.05
    clip_norm: Weight = 1.0  # 0 never clips
    checkpoint_seconds: Weight = 60.0


class Decoding(Section):
    max_words: Words = 20
    unique: bool = True
    beam_width: BeamWidth = 1


class Recipe(Section):
    name: Annotated[str, Field(pattern=r"^[A-Za-z0-9][A-Za-z0-9._-]*$")] = "default"
    method: str = "planning"  # or "objects"
    seed: CountOrNone = 0
    text: Text = Text()
    photos: Photos = Photos()
    encoder: Pretrained = Pretrained()
    detector: Detector = Detector()
    fitting: Fitting = Fitting()
    decoding: Decoding = Decoding()  # the bundle's default options

    def contradiction(self) -> str | None:
        """What is wrong with settings that are each allowed alone."""
        if self.text.tokenizer not in (AUTO, *TOKENIZERS):
            return f"text.tokenizer is none of: {AUTO}, {', '.join(TOKENIZERS)}"
        if self.text.min_words > self.text.max_words:
            return "text.min_words is more than text.max_words"
        return None
