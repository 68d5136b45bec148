"""The stage after Feng et al. (Honda et al., section 3.5): a warm start, then a GAN."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F

from gatecap import Caption
from gatecap.errors import SetupError
from gatecap.text.vocabulary import END, Vocabulary
from gatecap_trainer.loop.fit import Losses, Stage, StepContext, fit
from gatecap_trainer.papers.honda.decoder import GatedDecoder, Mixed
from gatecap_trainer.papers.honda.discriminator import Discriminator, Verdict, add_noise
from gatecap_trainer.papers.honda.losses import word_log_probs
from gatecap_trainer.papers.honda.settings import HondaRecipe
from gatecap_trainer.runs.job import Job
from gatecap_trainer.tokens import PAD, Tokens, caption_tokens, token_rows

STAGES = ("warm-start", "autoencoder", "text-gan", "caption-gan")
_CONCEPT_WEIGHT, _IMAGE_WEIGHT = 10.0, 100.0
_DISCOUNT, _MAX_ADVANTAGE, _CLIP_NORM, _BETAS = 0.9, 5.0, 10.0, (0.5, 0.999)
_TEXT_GAN_RATE = 1e-4
_VALIDATIONS = 4


@dataclass(frozen=True)
class Material:
    """A row for each training photo."""

    conditions: Tensor
    concepts: Tensor  # (photos, labels): the score of each detected label, else 0
    captions: Sequence[Caption]  # by the gated model
    vocabulary: Vocabulary


def train_adversarially(
    job: Job[HondaRecipe], material: Material, validate: Callable[[GatedDecoder], dict[str, float]]
) -> tuple[GatedDecoder, dict[str, float]]:
    game, settings = _Game(job, material), job.recipe.adversarial
    generator, writer, judge = game.generator, game.writer, game.discriminator

    def run(
        name: str,
        losses: Callable[[StepContext], Losses],
        steps: int,
        *rates: tuple[nn.Module, float],
        validated: bool = False,
    ) -> dict[str, float]:
        epochs = min(_VALIDATIONS, steps) if validated else 1
        changes = {"epochs": epochs, "schedule": "constant", "clip_norm": _CLIP_NORM}
        stage = Stage(
            name,
            nn.ModuleList(part for part, _ in rates),
            losses,
            math.ceil(steps / epochs),
            job.recipe.fitting.model_copy(update=changes),
            (lambda: validate(generator)) if validated else None,
            rates,
            _BETAS if name.endswith("gan") else Stage.betas,
        )
        return fit(stage, job.work_folder, job.recipe.seed, job.processes)

    rate = settings.pretraining_rate
    run("warm-start", game.warm_start, settings.warm_start_steps, (generator, rate), validated=True)
    run("autoencoder", game.autoencode, settings.autoencoder_steps, (writer, rate), (judge, rate))
    rate = _TEXT_GAN_RATE
    run("text-gan", game.text_gan, settings.text_gan_steps, (writer, rate), (judge, rate))
    rates = (generator, settings.generator_rate), (judge, settings.discriminator_rate)
    return generator, run("caption-gan", game.caption_gan, settings.steps, *rates, validated=True)


class _Game:
    def __init__(self, job: Job[HondaRecipe], material: Material) -> None:
        self.job, self.material, self.settings = job, material, job.recipe.adversarial
        width, words = self.settings.width, len(material.vocabulary)
        plain = {"cell": "lstm", "gate": "none", "entry": "input", "embedding_width": 0}
        shape = job.recipe.decoder.model_copy(update=plain | {"width": width, "tied": True})
        torch.manual_seed(job.recipe.seed)
        self.generator = GatedDecoder(shape, material.conditions.shape[1], words)
        self.discriminator = Discriminator(words, width)
        # Writes from a sentence's meaning. It serves only to pretrain the discriminator.
        self.writer = GatedDecoder(shape.model_copy(update={"sees": "image"}), width, words)

        self.detected = np.flatnonzero(material.concepts.sum(dim=1) > 0)
        self.well_captioned = np.array([at for at in self.detected if self._names_enough(int(at))])
        if not len(self.well_captioned):
            raise SetupError(
                "no caption of a training photo names its objects, so the adversarial stage has "
                "nothing to start from. Raise fitting.epochs, or set adversarial.steps=0."
            )

    def _names_enough(self, photo: int) -> bool:
        detected = set(self.material.concepts[photo].nonzero()[:, 0].tolist())
        mentions = self.job.labels.table.mentions(caption_tokens(self.material.captions[photo]))
        return len(detected & {mention.label for mention in mentions}) >= min(2, len(detected))

    def warm_start(self, context: StepContext) -> Losses:
        size = self.settings.pretraining_batch_size
        photos = self.well_captioned[context.batch(len(self.well_captioned), size)]
        targets = self._rows([caption_tokens(self.material.captions[at]) for at in photos])
        mixed = self.generator(self.material.conditions[photos].to(targets.device), targets)
        return {"words": _cross_entropy(self.generator, mixed, targets)}

    def autoencode(self, context: StepContext) -> Losses:
        real, noisy = self._real(context, self.settings.pretraining_batch_size)
        mixed = self.writer(self.discriminator(noisy).meaning, real)
        return {"sentence": _cross_entropy(self.writer, mixed, real)}

    def text_gan(self, context: StepContext) -> Losses:
        real, _ = self._real(context, self.settings.pretraining_batch_size)
        meanings = F.normalize(torch.randn(len(real), self.settings.width), dim=1).to(real.device)
        return self._play(self.writer, meanings, real, None)

    def caption_gan(self, context: StepContext) -> Losses:
        real, noisy = self._real(context, self.settings.batch_size)
        photos = self.detected[context.batch(len(self.detected), self.settings.batch_size)]
        conditions = self.material.conditions[photos].to(real.device)
        losses = self._play(self.generator, conditions, real, self.material.concepts[photos])
        mixed = self.generator.read(self.discriminator(noisy).meaning.detach(), real)
        return losses | {"sentence": _cross_entropy(self.generator, mixed, real)}

    def _play(
        self, player: GatedDecoder, conditions: Tensor, real: Tensor, concepts: Tensor | None
    ) -> Losses:
        """A policy gradient with a greedy baseline, and the discriminator's own losses."""
        max_words = self.job.recipe.decoding.max_words
        samples = player.sample(conditions, max_words)
        greedy = player.sample(conditions, max_words, greedy=True)
        images = F.normalize(player.project_image(conditions), dim=1).detach()
        verdict = self.discriminator(samples)
        with torch.no_grad():
            returns = self._returns(samples, verdict, images, concepts)
            baseline = self._returns(greedy, self.discriminator(greedy), images, concepts)
            baseline = F.pad(baseline, (0, returns.shape[1] - baseline.shape[1]), "replicate")
            advantages = (returns - baseline).clamp(-_MAX_ADVANTAGE, _MAX_ADVANTAGE)

        written = samples != PAD
        log_probs = word_log_probs(player, player(conditions, samples), samples)
        on_real = self.discriminator(real).real_logits[real != PAD]
        losses = {
            "policy": -(advantages * log_probs).sum() / written.sum(),
            "judging": F.softplus(verdict.real_logits[written]).mean()
            + F.softplus(-on_real).mean(),
        }
        if concepts is not None:
            losses["image"] = _IMAGE_WEIGHT * F.mse_loss(verdict.meaning, images)
        return losses

    def _returns(
        self, rows: Tensor, verdict: Verdict, images: Tensor, concepts: Tensor | None
    ) -> Tensor:
        """(batch, time): the discounted rewards from each step on."""
        rewards = F.logsigmoid(verdict.real_logits) * (rows != PAD)
        if concepts is not None:
            rewards += _CONCEPT_WEIGHT * self._concept_rewards(rows, concepts).to(rows.device)
        for time in reversed(range(rewards.shape[1] - 1)):
            rewards[:, time] += _DISCOUNT * rewards[:, time + 1]
        if concepts is not None:
            rewards -= _IMAGE_WEIGHT * (verdict.meaning - images).square().mean(dim=1, keepdim=True)
        return rewards

    def _concept_rewards(self, rows: Tensor, concepts: Tensor) -> Tensor:
        """A detected object's score, where the caption first names it."""
        rewards, unnamed = np.zeros(rows.shape, np.float32), concepts.numpy().copy()
        for at, row in enumerate(rows.tolist()):
            words = [self.material.vocabulary.tokens[x] for x in row if x not in (PAD, END)]
            for label, _, end in self.job.labels.table.mentions(words):
                rewards[at, end - 1], unnamed[at, label] = unnamed[at, label], 0
        return torch.from_numpy(rewards)

    def _real(self, context: StepContext, size: int) -> tuple[Tensor, Tensor]:
        """Sentences of the corpus, and the same with noise."""
        corpus, random = self.job.corpus.sentences, context.random()
        places = random.integers(len(corpus), size=math.ceil(size / context.processes.count))
        sentences = [corpus[at].tokens for at in places]
        return self._rows(sentences), self._rows([add_noise(x, random) for x in sentences])

    def _rows(self, sentences: Sequence[Tokens]) -> Tensor:
        rows = token_rows(sentences, self.material.vocabulary)
        return torch.from_numpy(rows).to(self.job.processes.device)


def _cross_entropy(decoder: GatedDecoder, mixed: Mixed, targets: Tensor) -> Tensor:
    return -word_log_probs(decoder, mixed, targets).sum() / (targets != PAD).sum()
