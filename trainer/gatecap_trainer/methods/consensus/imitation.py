"""The first stage: write one of the sentences that a query's neighbours most agree with."""

import torch

from gatecap.arrays import Ints
from gatecap_trainer.loop.fit import StepContext
from gatecap_trainer.methods.consensus.examples import Examples
from gatecap_trainer.methods.consensus.targets import Targets
from gatecap_trainer.models.decoder import GatedDecoder
from gatecap_trainer.models.losses import Batch, Losses, caption_losses
from gatecap_trainer.recipes.schema import Fitting


def imitation_loss(
    decoder: GatedDecoder,
    examples: Examples,
    targets: Targets,
    fitting: Fitting,
    queries: Ints,
    context: StepContext,
) -> Losses:
    drawn = targets.draw(examples.targets.numpy()[queries], context.random())
    arrays = (targets.rows[drawn], targets.is_object[drawn])
    batch = (examples.conditions[queries], *map(torch.from_numpy, arrays))
    on_device = Batch(*(tensor.to(context.world.device) for tensor in batch))
    return caption_losses(decoder, on_device, fitting, graded=True)
