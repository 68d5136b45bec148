"""The second stage: write several captions, and move towards the better ones (Rennie et al.)."""

import torch

from gatecap.arrays import Ints
from gatecap_trainer.loop.fit import StepContext
from gatecap_trainer.methods.consensus.examples import Examples
from gatecap_trainer.methods.consensus.imitation import imitation_loss
from gatecap_trainer.methods.consensus.reward import Reward
from gatecap_trainer.models.decoder import GatedDecoder
from gatecap_trainer.models.losses import Losses, dependence, gate_losses, word_log_probs
from gatecap_trainer.recipes.schema import Fitting
from gatecap_trainer.tokens import PAD


def self_critical_loss(
    decoder: GatedDecoder,
    examples: Examples,
    reward: Reward,
    fitting: Fitting,
    queries: Ints,
    context: StepContext,
) -> Losses:
    settings, targets, device = reward.settings, reward.targets, context.world.device
    conditions = examples.conditions[queries].to(device).repeat_interleave(settings.samples, dim=0)
    samples = decoder.sample(conditions, targets.rows.shape[1] - 1)
    rewards, is_object = reward(samples.cpu().numpy(), examples.neighbours(queries))
    advantages = torch.from_numpy(rewards - rewards.mean(axis=1, keepdims=True)).to(device)
    advantages = advantages.reshape(-1, 1) / (advantages.std() + 1e-6)

    mixed, real = decoder(conditions, samples), samples != PAD
    log_probs = word_log_probs(decoder, mixed, samples)
    losses = {"policy": -(advantages * log_probs).sum() / real.sum()}
    if decoder.settings.gate != "none":
        others = conditions.roll(settings.samples, dims=0)
        labels = dependence(decoder, others, samples, log_probs, fitting)
        labels[torch.from_numpy(is_object).to(device)] = 1
        gate = gate_losses(mixed.gate_logits, labels, fitting)[real].mean()
        losses["gate"] = gate * settings.gate_share
    if settings.likelihood_weight:  # real sentences keep the captions fluent
        words = imitation_loss(decoder, examples, targets, fitting, queries, context)["words"]
        losses["words"] = settings.likelihood_weight * words
    return losses
