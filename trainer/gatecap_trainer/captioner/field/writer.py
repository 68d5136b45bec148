"""A field's writer: a small model of its text, in which the plan makes some words likelier."""

from collections.abc import Sequence
from typing import Self

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F

from gatecap.bundle.manifest import Manifest
from gatecap.text.vocabulary import END, SPECIAL_TOKENS, UNKNOWN
from gatecap_trainer.captioner.settings import Field
from gatecap_trainer.captioner.writer import gru_step
from gatecap_trainer.tokens import PAD

_UNPLANNED_LIFT = -1.0


class FieldWriter(nn.Module):
    """Tokens from `first_planned` on are the plan's to offer. The others join, or are special."""

    def __init__(self, tokens: int, first_planned: int, settings: Field) -> None:
        super().__init__()
        self.first_planned = first_planned
        self.scale = settings.width**0.5 / 2
        self.embedding = nn.Embedding(tokens, settings.width)
        self.cell = nn.GRU(settings.width, settings.state, batch_first=True)
        self.output = nn.Linear(settings.state, settings.width)
        self.bias = nn.Parameter(torch.zeros(tokens))
        self.dropout = nn.Dropout(settings.dropout)
        nn.init.normal_(self.embedding.weight, std=settings.width**-0.5)

    @classmethod
    def of(cls, manifest: Manifest, settings: Field) -> Self:
        assert manifest.wording
        special = len(SPECIAL_TOKENS)
        return cls(special + len(manifest.vocabulary), special + manifest.wording.joiners, settings)

    def start_at(self, rows: Sequence[Sequence[int]]) -> None:
        """At the frequencies of the words in these sentences."""
        tokens = torch.from_numpy(np.concatenate([[*x, END] for x in rows]))
        self.bias.data = (tokens.bincount(minlength=len(self.bias)) + 0.1).log()

    def loss(self, rows: Sequence[Sequence[int]]) -> Tensor:
        ended = [torch.tensor([*x, END]) for x in rows]
        targets = nn.utils.rnn.pad_sequence(ended, batch_first=True).to(self.bias.device)
        inputs = self.embedding(F.pad(targets[:, :-1], (1, 0))) * self.scale
        states = self.cell(self.dropout(inputs))[0][targets != PAD]
        return F.cross_entropy(self._logits(self.dropout(states)), targets[targets != PAD])

    def forward(self, token: Tensor, state: Tensor, condition: Tensor) -> tuple[Tensor, ...]:
        """One step. `condition` has the plan's words, and then what is added to their logits."""
        state = gru_step(self.cell, self.embedding(token[:, 0]) * self.scale, state)
        logits, (words, lifts) = self._logits(state), condition.chunk(2, dim=1)
        tokens = torch.arange(len(self.bias), device=logits.device)
        is_planned = ((tokens >= self.first_planned) | (tokens == UNKNOWN)).float()
        lifts = (logits * 0 + is_planned * _UNPLANNED_LIFT).scatter(1, words.long(), lifts)
        log_probs = (logits + lifts).log_softmax(dim=1)
        # The weight, in that mixture, of the words that the photo chooses among.
        return log_probs, (log_probs.exp() * is_planned).sum(dim=1, keepdim=True), state

    def _logits(self, states: Tensor) -> Tensor:
        return F.linear(self.output(states), self.embedding.weight, self.bias)
