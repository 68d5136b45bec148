"""The sections that only this method's recipes have. The values are those of an omitted key."""

from typing import Annotated, Any, Literal

from pydantic import Field

from gatecap_trainer.methods.consensus.settings import ConsensusRecipe
from gatecap_trainer.recipes.schema import Count, CountOrNone, Section, Share, Weight

Real = Annotated[float, Field(allow_inf_nan=False)]


class Names(Section):
    # Of the built-in list: all of it, or the names that the text uses.
    use: Literal["all", "used"] = "used"
    # How far a name's direction moves towards the sentences that use it.
    sentences_weight: Weight = 3.0


class Regions(Section):
    cells: Count = 7  # along each side
    photos: Count = 100  # from which the mean region is taken
    box_sharpness: Weight = 6.0
    box_reach: Weight = 1.7  # in standard deviations


class Reranking(Section):
    # A sentence loses this much nearness for each nat by which an object of it is under `below`.
    weight: Weight = 0.015
    below: Annotated[float, Field(gt=0, le=1)] = 0.7


class Slot(Section):
    """With no queries of either kind the decoder has no slot, and needs no English."""

    queries_a_name: CountOrNone = 0
    renamed_queries: CountOrNone = 0
    name_noise: Weight = 0.8
    context_weight: Weight = 0.5
    candidates: Count = 16
    targets: Count = 3
    similar_names: Count = 20
    dimensions: Count = 64
    # When captioning.
    breadth_penalty: Weight = 0.3
    support_bonus: Weight = 1.0
    least_salience: Share = 0.05
    familiar_salience: Weight = 1.0
    said_above: Share = 0.8


class Trust(Section):
    steer: Weight = 1.0
    steer_below: Share = 0.5
    stop_below: Share = 0.3
    stop_after_slot: Share = 0.4
    warn_below: Share = 0.4
    unfamiliar_below: Share = 0.75


# The sections below are the weights of regressions, which benchmarks/calibration.py fits.


class Presence(Section):
    bias: Real = -0.46
    whole: Real = 0.17
    best_region: Real = 1.85
    mean_region: Real = -0.02
    frequency: Real = 1.2


class Score(Section):
    bias: Real = 2.73
    presence: Real = 0.67
    support: Real = 0.9


class Salience(Section):
    whole: Real = 3.4
    best_region: Real = 1.33
    mean_region: Real = -1.26
    frequency: Real = 0.37
    support: Real = 0.27
    breadth: Real = -0.44
    backdrop: Real = -2.49
    length: Real = 0.96
    crowding: Real = -1.3
    kind: Real = -0.03


class Evidence(Section):
    bias: Real = 0.82
    whole: Real = -0.18
    best_region: Real = 0.78
    gist: Real = 0.43
    frequency: Real = 1.02


class ObjectConfidence(Section):
    bias: Real = 3.37
    score: Real = 0.37
    salience: Real = 0.11
    evidence: Real = 0.7
    log_probability: Real = -0.04
    place: Real = -1.85
    familiarity: Real = 0.18
    slot: Real = -3.27
    slot_salience: Real = 0.24
    slot_score: Real = 0.25


class WordConfidence(Section):
    bias: Real = 0.11
    evidence: Real = 0.66
    score: Real = -0.02
    gate: Real = 0.36
    log_probability: Real = -0.12
    place: Real = -0.23
    familiarity: Real = 0.03


class CaptionConfidence(Section):
    bias: Real = -0.19
    all_objects: Real = 0.19
    least_score: Real = 0.07
    objects: Real = -0.08
    slot: Real = 0.21
    slot_salience: Real = 0.2
    salience: Real = 0.15
    familiarity: Real = 0.16


class NamingRecipe(ConsensusRecipe):
    names: Names = Names()
    regions: Regions = Regions()
    reranking: Reranking = Reranking()
    slot: Slot = Slot()
    trust: Trust = Trust()
    presence: Presence = Presence()
    score: Score = Score()
    salience: Salience = Salience()
    evidence: Evidence = Evidence()
    object_confidence: ObjectConfidence = ObjectConfidence()
    word_confidence: WordConfidence = WordConfidence()
    caption_confidence: CaptionConfidence = CaptionConfidence()

    @property
    def has_slot(self) -> bool:
        return bool(self.slot.queries_a_name or self.slot.renamed_queries)


def trust_settings(recipe: NamingRecipe) -> dict[str, Any]:
    """The fields of a manifest's `verification` that come straight from the recipe."""
    return recipe.trust.model_dump() | {
        "object_weights": recipe.object_confidence.model_dump(),
        "word_weights": recipe.word_confidence.model_dump(),
        "caption_weights": recipe.caption_confidence.model_dump(),
    }


RECIPE = NamingRecipe
