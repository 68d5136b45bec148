"""The sections that only this method's recipes have. The values are those of an omitted key."""

from typing import Annotated

from pydantic import Field

from gatecap_trainer.captioner.settings import StudentSettings
from gatecap_trainer.recipes.schema import Count, Positive, Recipe, Section, Share, Weight


class MemorySettings(Section):
    # A sentence's vector keeps this power of its length: long ones say more that a photo can show.
    length_kept: Share = 0.4
    # A small corpus has few sentences about any one thing.
    neighbours_a_root: Positive = 0.7
    whitening_power: Weight = 0.1
    whitening_floor: Weight = 0.3
    hub_photos: Count = 8
    nearest_one_in: Count = 20
    # New photos are unfamiliar more often than the training photos: 3% of COCO's validation set.
    unfamiliar_share: Share = 0.01
    typical_familiarity: Annotated[float, Field(gt=0.5, lt=1)] = 0.9


class Simulation(Section):
    """Makes simulated queries as far from their neighbours, and as mixed, as real photos are."""

    loose_pool: Annotated[int, Field(ge=2)] = 4096
    loose_share: Share = 0.012
    loose_weight: Weight = 0.7
    noise: Weight = 1.0
    photo_repeats: Weight = 10.0
    photo_noise: Weight = 0.6
    max_photo_share: Share = 0.25
    # In a small corpus the fifth best is already about something else.
    neighbours_a_target: Count = 12
    max_held_out: Count = 1000


class AgreementSettings(Section):
    length_sigma: Positive = 6.0
    # CIDEr counts a phrase once for each photo's five sentences, in sets of a few thousand photos.
    sentences_a_document: Count = 5
    documents: Count = 2000


class ConsensusRecipe(Recipe):
    student: StudentSettings = StudentSettings()
    memory: MemorySettings = MemorySettings()
    simulation: Simulation = Simulation()
    agreement: AgreementSettings = AgreementSettings()

    def contradiction(self) -> str | None:
        if self.encoder.is_timm or self.detector.kind != "tagger":
            return f'method "{self.method}" needs a SigLIP encoder and detector.kind = "tagger"'
        if self.decoder.sees == "labels" or self.adversarial.steps:
            return 'decoder.sees = "labels" and adversarial.steps need method = "objects"'
        return super().contradiction()


RECIPE = ConsensusRecipe
