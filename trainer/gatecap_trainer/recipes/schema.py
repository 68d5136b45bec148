"""The settings that every recipe has; see docs/recipes.md. A method may add sections of its own.

Each value here is what an omitted key means in stored recipes and runs, so it never changes. A new
key's value is the behaviour from before the key. To change the default model, edit default.toml.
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
    """A model on the Hugging Face hub or in a folder; or `timm/NAME`."""

    name: str = SIGLIP
    # For trying a timm architecture whose weights are out of reach. Captions will be useless.
    random_weights: bool = False

    @property
    def is_timm(self) -> bool:
        return self.name.startswith("timm/")

    @property
    def revision(self) -> str:
        return _REVISIONS.get(self.name, "main")


class Text(Section):
    tokenizer: str = "words"
    min_words: Count = 5
    max_words: Annotated[int, Field(ge=1, le=MAX_WORDS)] = 16
    min_count: Count = 15
    max_unknown: Share = 0.0
    keep_at_least: Share = 0.7
    drop_non_descriptions: bool = False
    english: bool | Literal["auto"] = True
    own_objects: bool | Literal["strict"] = True
    shuffle_seed: CountOrNone = 0


class Photos(Section):
    most: CountOrNone = 1500  # 0 takes them all
    components: CountOrNone = 0  # 0 leaves the features as they are
    shuffle_seed: CountOrNone = 0


class Detector(Section):
    # "auto" is the head where there are tags to fit it on, and else the box detector.
    kind: Literal["tagger", "head", "box", "auto"] = "tagger"
    threshold: Share = 0.5
    veto: Share = 0.2
    tagger: Pretrained = Pretrained()
    builtin_labels: Literal["everyday", "coco", "none"] = "everyday"
    box: Pretrained = Pretrained(name="facebook/detr-resnet-50")
    box_size: Annotated[int, Field(ge=32)] = 448
    head_penalty: Weight = 0.02


class Tagging(Section):
    # From a centred cosine and a label's log share of the sentences to a logit. Fitted on the
    # object labels of COCO validation photos, with no caption.
    scale: Positive = 23.0
    prior_weight: Weight = 1.1
    bias: Annotated[float, Field(allow_inf_nan=False)] = 0.9
    min_share: Annotated[float, Field(gt=0, le=1)] = 0.001
    max_share: Annotated[float, Field(gt=0, le=1)] = 0.1
    sentences_weight: Weight = 3.0
    few_sentences: Count = 5
    sampled_sentences: Count = 30_000


class Consensus(Section):
    teachers: Count = 16_000
    memory_size: Count = 150_000
    dimensions: Annotated[int, Field(ge=2)] = 144
    neighbours: Annotated[int, Field(ge=2)] = 200
    temperature: Positive = 0.06
    hub_penalty: Weight = 0.5
    typicality: Weight = 0.006
    repeat_weight: Weight = 0.0  # a sentence counts as its repeats to this power
    queries: Count = 120_000
    queries_a_sentence: Count = 6
    candidates: Count = 80
    targets: Count = 5
    nearness_weight: Weight = 0.2
    vocabulary: Count = 2000


class Mining(Section):
    parser: str = "en_core_web_lg"
    least_between_pair: CountOrNone = 2
    most_between_pair: CountOrNone = 4
    most_after_adjective: CountOrNone = 1
    most_for_pair: Count = 400
    most_for_object: Count = 2000


class Decoder(Section):
    cell: Literal["lstm", "gru"] = "lstm"
    width: Count = 384
    embedding_width: CountOrNone = 192  # 0 is `width`
    sees: Literal["image", "labels"] = "image"
    entry: Literal["input", "state"] = "state"
    gate: Literal["context", "constant", "none"] = "context"
    dropout: Annotated[float, Field(ge=0, lt=1)] = 0.0
    tied: bool = False


class Fitting(Section):
    epochs: Count = 5
    patience: Count = 3
    least_steps: Count = 1  # in an epoch
    batch_size: Count = 96
    learning_rate: Positive = 4e-3
    schedule: Literal["decay", "constant"] = "decay"
    warm_up_share: Annotated[float, Field(gt=0, le=1)] = 0.03
    weight_decay: Weight = 0.05
    clip_norm: Weight = 1.0  # 0 never clips
    gate_weight: Weight = 0.3
    gate_alpha: Weight = 2.0
    # A word that loses this much log-probability without its photo has a dependence of about 0.6.
    typical_drop: Positive = 3.0
    checkpoint_seconds: Weight = 60.0


class SelfCritical(Section):
    share: Weight = 0.15  # of the queries; 0 skips the stage
    batch_size: Count = 32
    samples: Annotated[int, Field(ge=2)] = 4
    learning_rate: Positive = 1e-4
    invention_penalty: Weight = 0.1
    # An object counts as wholly supported once this share of the neighbours name it.
    full_support: Positive = 0.25
    likelihood_weight: Weight = 0.2
    gate_share: Weight = 0.3


class Adversarial(Section):
    steps: CountOrNone = 0  # 0 skips the stage
    batch_size: Count = 512
    width: Count = 512
    warm_start_steps: Count = 2000
    autoencoder_steps: Count = 2000
    text_gan_steps: Count = 1000
    pretraining_batch_size: Count = 64
    pretraining_rate: Positive = 1e-3
    generator_rate: Positive = 1e-5
    discriminator_rate: Positive = 1e-8
    beam_width: Annotated[int, Field(ge=1, le=WIDEST_BEAM)] = 3


class Decoding(Section):
    max_words: Annotated[int, Field(ge=1, le=MAX_WORDS)] = 20
    unique: bool = True
    beam_width: Annotated[int, Field(ge=1, le=WIDEST_BEAM)] = 1


class Recipe(Section):
    name: Annotated[str, Field(pattern=r"^[A-Za-z0-9][A-Za-z0-9._-]*$")] = "default"
    method: str = "consensus"  # a name in the registry
    seed: CountOrNone = 0
    text: Text = Text()
    photos: Photos = Photos()
    encoder: Pretrained = Pretrained()
    detector: Detector = Detector()
    tagging: Tagging = Tagging()
    consensus: Consensus = Consensus()
    mining: Mining = Mining()
    decoder: Decoder = Decoder()
    fitting: Fitting = Fitting()
    self_critical: SelfCritical = SelfCritical()
    adversarial: Adversarial = Adversarial()
    decoding: Decoding = Decoding()

    def contradiction(self) -> str | None:
        """What is wrong with settings that are each allowed alone."""
        decoder = self.decoder
        if self.text.tokenizer not in (AUTO, *TOKENIZERS):
            return f"text.tokenizer is none of: {AUTO}, {', '.join(TOKENIZERS)}"
        if self.text.min_words > self.text.max_words:
            return "text.min_words is more than text.max_words"
        if decoder.embedding_width not in (0, decoder.width) and (
            decoder.tied or decoder.entry == "input"
        ):
            return 'decoder.tied and decoder.entry = "input" need decoder.embedding_width = 0'
        return None
