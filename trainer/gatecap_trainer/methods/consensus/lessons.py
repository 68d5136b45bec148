"""The two ways that the decoder learns from its examples: imitation, then self-criticism."""

from collections.abc import Sequence

import numpy as np
import torch
from scipy import sparse

from gatecap import Caption
from gatecap.arrays import Floats, Ints
from gatecap.text.labels import LabelTable
from gatecap.text.vocabulary import SPECIAL_TOKENS, UNKNOWN, Vocabulary
from gatecap_trainer.loop.fit import StepContext
from gatecap_trainer.methods.consensus.agreement import Agreement
from gatecap_trainer.methods.consensus.examples import Examples
from gatecap_trainer.models.decoder import GatedDecoder
from gatecap_trainer.models.losses import (
    Batch,
    Losses,
    caption_losses,
    dependence,
    gate_losses,
    word_log_probs,
)
from gatecap_trainer.recipes.schema import Recipe
from gatecap_trainer.tokens import PAD, row_words, token_rows

# An object counts as wholly supported once this share of the neighbours name it.
_FULL_SUPPORT = 0.25


class Lessons:
    """`sentences` are the memory's, as tokens of the whole corpus's vocabulary."""

    def __init__(
        self,
        recipe: Recipe,
        examples: Examples,
        sentences: Ints,
        corpus_vocabulary: Vocabulary,
        agreement: Agreement,
        labels: LabelTable,
    ) -> None:
        self._recipe, self._examples, self._labels = recipe, examples, labels
        self._agreement = agreement

        # The decoder needs only the words that its targets use.
        counts = np.bincount(sentences[examples.targets.numpy().ravel()].ravel())
        counts[: len(SPECIAL_TOKENS)] = 0
        commonest = np.argsort(-counts, kind="stable")[: recipe.consensus.vocabulary]
        self.vocabulary = Vocabulary(corpus_vocabulary.tokens[x] for x in commonest if counts[x])
        self._to_corpus = np.array(corpus_vocabulary.encode(self.vocabulary.tokens))
        self._sentences = np.array(self.vocabulary.encode(corpus_vocabulary.tokens))[sentences]
        self._sayable = (self._sentences != UNKNOWN).all(axis=1)
        self._is_object, mentions = self._find_objects(sentences, corpus_vocabulary)
        self._names = mentions.sign()

    def imitation_loss(self, decoder: GatedDecoder, queries: Ints, turn: StepContext) -> Losses:
        """Write one of the sentences that the query's neighbours most agree with."""
        options = self._examples.targets.numpy()[queries]
        draws = turn.random().random(options.shape) + self._sayable[options]
        rows = options[np.arange(len(queries)), draws.argmax(axis=1)]
        arrays = (self._sentences[rows], self._is_object[rows])
        batch = (self._examples.conditions[queries], *map(torch.from_numpy, arrays))
        on_device = Batch(*(tensor.to(turn.world.device) for tensor in batch))
        return caption_losses(decoder, on_device, self._recipe.fitting, graded=True)

    def self_critical_loss(self, decoder: GatedDecoder, queries: Ints, turn: StepContext) -> Losses:
        """Write several captions, and move towards those that beat the others (Rennie et al.)."""
        settings, device = self._recipe.self_critical, turn.world.device
        conditions = self._examples.conditions[queries].to(device)
        conditions = conditions.repeat_interleave(settings.samples, dim=0)
        samples = decoder.sample(conditions, self._sentences.shape[1] - 1)
        rewards, is_object = self._rewards(samples.cpu().numpy(), queries)
        advantages = torch.from_numpy(rewards - rewards.mean(axis=1, keepdims=True)).to(device)
        advantages = advantages.reshape(-1, 1) / (advantages.std() + 1e-6)

        mixed, real = decoder(conditions, samples), samples != PAD
        log_probs = word_log_probs(decoder, mixed, samples)
        losses = {"policy": -(advantages * log_probs).sum() / real.sum()}
        if decoder.settings.gate != "none":
            others = conditions.roll(settings.samples, dims=0)
            labels = dependence(decoder, others, samples, log_probs)
            labels[torch.from_numpy(is_object).to(device)] = 1
            gate = gate_losses(mixed.gate_logits, labels, self._recipe.fitting)[real].mean()
            losses["gate"] = gate * settings.gate_share
        if settings.likelihood_weight:  # real sentences keep the captions fluent
            words = self.imitation_loss(decoder, queries, turn)["words"]
            losses["words"] = settings.likelihood_weight * words
        return losses

    def agreement(self, captions: Sequence[Caption], queries: Ints) -> float:
        """The mean reward of one caption for each query."""
        rows = token_rows([caption.text for caption in captions], self.vocabulary)
        return float(self._rewards(rows, queries)[0].mean())

    def _rewards(self, rows: Ints, queries: Ints) -> tuple[Floats, np.ndarray]:
        """(queries, samples): agreement, less a penalty for objects that few neighbours name."""
        neighbours, each = self._examples.neighbours(queries), len(rows) // len(queries)
        candidates = self._to_corpus[rows].reshape(len(queries), each, -1)
        is_object, mentions = self._find_objects(rows, self.vocabulary)
        support = (neighbours.matrix(len(self._sentences)) @ self._names).toarray()
        doubt = (1 - support / _FULL_SUPPORT).clip(0)[:, None]  # (queries, 1, labels)
        named = mentions.toarray().reshape(len(queries), each, -1)
        faults = (named.clip(max=1) * doubt + (named - 1).clip(0)).sum(axis=2)
        penalties = self._recipe.self_critical.invention_penalty * faults
        return self._agreement.of_sentences(candidates, neighbours) - penalties, is_object

    def _find_objects(
        self, rows: Ints, vocabulary: Vocabulary
    ) -> tuple[np.ndarray, sparse.csr_array]:
        """Which tokens name objects, and how often each row names each label."""
        is_object = np.zeros(rows.shape, bool)
        places = []
        for at, row in enumerate(rows):
            for label, start, end in self._labels.mentions(row_words(row, vocabulary)):
                is_object[at, start:end] = True
                places.append((at, label))
        coordinates = np.array(places, np.int64).reshape(-1, 2).T
        ones, shape = np.ones(len(places), np.float32), (len(rows), len(self._labels))
        return is_object, sparse.csr_array((ones, tuple(coordinates)), shape)
