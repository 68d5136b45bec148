"""The discriminator of Feng et al., and the noise that it learns to see through."""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F

from gatecap_trainer.tokens import PAD, Tokens

_DROPPED_SHARE, _SHUFFLE_REACH = 0.1, 3


class Verdict(NamedTuple):
    real_logits: Tensor  # (batch, time): whether the sentence so far is from the corpus
    meaning: Tensor  # (batch, width), unit length, in the space of the generator's images


class Discriminator(nn.Module):
    def __init__(self, vocabulary_size: int, width: int) -> None:
        super().__init__()
        self.embedding = nn.Embedding(vocabulary_size, width)
        nn.init.uniform_(self.embedding.weight, -0.08, 0.08)
        self.rnn = nn.LSTM(width, width, batch_first=True)
        self.judge, self.summarise = nn.Linear(width, 1), nn.Linear(width, width)

    def forward(self, sentences: Tensor) -> Verdict:
        hidden, _ = self.rnn(self.embedding(sentences))
        last = hidden[torch.arange(len(sentences)), (sentences != PAD).sum(dim=1) - 1]
        return Verdict(self.judge(hidden).squeeze(2), F.normalize(self.summarise(last), dim=1))


def add_noise(words: Tokens, random: np.random.Generator) -> Tokens:
    """Drop a tenth of the words, and move the others by up to three places."""
    order = np.argsort(np.arange(len(words)) + random.uniform(0, _SHUFFLE_REACH + 1, len(words)))
    kept = [words[at] for at in order if random.random() >= _DROPPED_SHARE]
    return kept or words
