"""The settings that the papers' recipes add. The values are those of an omitted key."""

from typing import Annotated, Literal

from pydantic import Field

from gatecap_trainer.recipes import schema
from gatecap_trainer.recipes.schema import (
    BeamWidth,
    Count,
    CountOrNone,
    Positive,
    Pretrained,
    Section,
    Share,
    SomeShare,
    Weight,
)


class Photos(schema.Photos):
    components: CountOrNone = 0  # principal components of the features; 0 keeps them whole


class Detector(schema.Detector):
    # "auto" is the head with tags, the tagger with a list of names, and else the box detector.
    kind: Literal["tagger", "head", "box", "auto"] = "tagger"
    veto: Share = 0.2  # an object that scores less is never named
    builtin_labels: Literal["everyday", "coco", "none"] = "everyday"
    box_size: Annotated[int, Field(ge=32)] = 448
    head_penalty: Weight = 0.02  # on squared weights
    tagger: Pretrained = Pretrained()
    box: Pretrained = Pretrained(name="facebook/detr-resnet-50")


class Tagging(Section):
    # A label's logit, from its centred cosine and its log share of the sentences.
    scale: Positive = 23.0
    prior_weight: Weight = 1.1
    bias: Annotated[float, Field(allow_inf_nan=False)] = 0.9
    min_share: SomeShare = 0.001
    max_share: SomeShare = 0.1
    sampled_sentences: Count = 30_000


class Mining(Section):
    parser: str = "en_core_web_lg"
    least_between_pair: CountOrNone = 2  # words
    most_between_pair: CountOrNone = 4
    most_after_adjective: CountOrNone = 1  # the paper says 2, and its code uses 1
    most_for_pair: Count = 400  # sentences
    most_for_object: Count = 2000


class Decoder(Section):
    cell: Literal["lstm", "gru"] = "lstm"
    width: Count = 384
    embedding_width: CountOrNone = 192  # 0 is the width
    sees: Literal["image", "labels"] = "image"
    entry: Literal["input", "state"] = "state"  # where the image enters
    gate: Literal["context", "constant", "none"] = "context"
    dropout: Annotated[float, Field(ge=0, lt=1)] = 0.0
    tied: bool = False  # share the embeddings with the output layer


class Fitting(schema.Fitting):
    gate_weight: Weight = 0.3  # of the gate's loss
    gate_alpha: Weight = 2.0  # of object words within it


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
    beam_width: BeamWidth = 3


class HondaRecipe(schema.Recipe):
    photos: Photos = Photos()
    detector: Detector = Detector()
    tagging: Tagging = Tagging()
    mining: Mining = Mining()
    decoder: Decoder = Decoder()
    fitting: Fitting = Fitting()
    adversarial: Adversarial = Adversarial()

    def contradiction(self) -> str | None:
        decoder = self.decoder
        if decoder.embedding_width not in (0, decoder.width) and (
            decoder.tied or decoder.entry == "input"
        ):
            return 'decoder.tied and decoder.entry = "input" need decoder.embedding_width = 0'
        return super().contradiction()


RECIPE = HondaRecipe
