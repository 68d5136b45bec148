"""The gated decoder of Honda et al."""

from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from gatecap.text.vocabulary import END, START, UNKNOWN
from gatecap_trainer.papers.honda.settings import Decoder
from gatecap_trainer.tokens import PAD


class Mixed(NamedTuple):
    """For each step, what `output` turns into the next word's logits, and the gate's logit."""

    states: Tensor  # (batch, time, width)
    gate_logits: Tensor  # (batch, time)


class GatedDecoder(nn.Module):
    def __init__(self, settings: Decoder, condition_size: int, vocabulary_size: int) -> None:
        super().__init__()
        self.settings, self.condition_size = settings, condition_size
        width, embedding_width = settings.width, settings.embedding_width or settings.width
        self.state_size = width * (2 if settings.cell == "lstm" else 1)
        self.project = nn.Linear(condition_size, width)
        if settings.sees == "labels":  # the condition is the weights of a mean over this table
            self.label_embedding = nn.Linear(condition_size, width, bias=False)
            nn.init.uniform_(self.label_embedding.weight, -0.08, 0.08)
            self.project = nn.Linear(width, width)
        self.embedding = nn.Embedding(vocabulary_size, embedding_width)
        cell = nn.LSTM if settings.cell == "lstm" else nn.GRU
        self.rnn = cell(embedding_width, width, batch_first=True)
        self.dropout = nn.Dropout(settings.dropout)
        self.output = nn.Linear(width, vocabulary_size)
        if settings.gate != "none":
            self.key, self.value = nn.Linear(width, width), nn.Linear(width, width)
        if settings.gate == "context":
            self.context = nn.Linear(width, width, bias=False)
        if settings.entry == "input":
            nn.init.uniform_(self.embedding.weight, -0.08, 0.08)
        elif settings.cell == "lstm":  # the image enters once, so begin by forgetting little
            nn.init.constant_(self.rnn.get_parameter("bias_hh_l0")[width : 2 * width], 1.5)
        if settings.tied:
            self.output.weight = self.embedding.weight

    def forward(self, condition: Tensor, targets: Tensor) -> Mixed:
        """Read `targets`, (batch, time), so that step t foretells `targets[:, t]`."""
        return self.read(self.project_image(condition), targets)

    def read(self, image: Tensor, targets: Tensor) -> Mixed:
        inputs = self.embedding(F.pad(targets[:, :-1], (1, 0), value=START))
        if self.settings.entry == "input":
            inputs = torch.cat([F.normalize(image, dim=-1).unsqueeze(1), inputs[:, 1:]], dim=1)
            hidden, _ = self.rnn(inputs)
        else:
            first = image.unsqueeze(0)
            hidden, _ = self.rnn(inputs, (first, first) if self.settings.cell == "lstm" else first)
        return self.mix(image, hidden)

    def project_image(self, condition: Tensor) -> Tensor:
        """The image's representation v (Eq. 5), or Madhyastha et al.'s ELU projection."""
        if self.settings.sees == "labels":
            condition = self.label_embedding(condition)
        image: Tensor = self.project(condition)
        return F.elu(image) if self.settings.entry == "state" else image

    def mix(self, image: Tensor, hidden: Tensor) -> Mixed:
        """Blend the image into each step's state (Eq. 8 and 9)."""
        if self.settings.gate == "none":
            return Mixed(self.dropout(hidden), torch.zeros_like(hidden[..., 0]))
        key = torch.tanh(self.key(image)).unsqueeze(1)  # (batch, 1, width)
        value = self.value(image).unsqueeze(1)
        if self.settings.gate == "constant":
            value = F.normalize(value, dim=-1)  # unit length keeps the context dominant
        else:  # the context chooses which of the image's objects comes next
            value = torch.tanh(value + self.context(hidden))
        gate_logits = (key * hidden).sum(dim=-1, keepdim=True)
        gate = gate_logits.sigmoid()
        return Mixed(gate * value + (1 - gate) * self.dropout(hidden), gate_logits.squeeze(-1))

    def step(
        self, token: Tensor, state: Tensor, condition: Tensor
    ) -> tuple[Tensor, Tensor, Tensor]:
        """`forward` for one word, as `gatecap.backend.Stepper` has it. This is what is exported."""
        image, word = self.project_image(condition), self.embedding(token[:, 0])
        if self.settings.entry == "input":
            word = torch.where(token == START, F.normalize(image, dim=-1), word)
        else:
            first = torch.cat([image] * (self.state_size // self.settings.width), dim=1)
            state = torch.where(token == START, first, state)
        hidden, state = self._cell(word, state)
        mixed, gate_logit = self.mix(image, hidden.unsqueeze(1))
        gate = gate_logit.sigmoid() * (self.settings.gate != "none")
        return self.output(mixed[:, 0]).log_softmax(dim=-1), gate, state

    def _cell(self, word: Tensor, state: Tensor) -> tuple[Tensor, Tensor]:
        """`self.rnn` for one step, spelt out: it exports as plain matrix products."""
        weights = dict(self.rnn.named_parameters())
        hidden = state[:, : self.settings.width]
        from_word = F.linear(word, weights["weight_ih_l0"], weights["bias_ih_l0"])
        from_state = F.linear(hidden, weights["weight_hh_l0"], weights["bias_hh_l0"])
        if self.settings.cell == "lstm":
            enter, keep, new, show = (from_word + from_state).chunk(4, dim=1)
            cell = keep.sigmoid() * state[:, self.settings.width :] + enter.sigmoid() * new.tanh()
            hidden = show.sigmoid() * cell.tanh()
            return hidden, torch.cat([hidden, cell], dim=1)
        reset, keep, _ = (from_word + from_state).sigmoid().chunk(3, dim=1)
        new = (from_word.chunk(3, dim=1)[2] + reset * from_state.chunk(3, dim=1)[2]).tanh()
        hidden = keep * hidden + (1 - keep) * new
        return hidden, hidden

    @torch.no_grad()
    def sample(self, condition: Tensor, max_words: int, *, greedy: bool = False) -> Tensor:
        """Rows of tokens for policy gradients. Users' captions come from `gatecap.decoding`."""
        rows = torch.full((len(condition), max_words + 1), PAD, device=condition.device)
        live = torch.arange(len(condition), device=condition.device)
        token, state = rows[:, :1], condition.new_zeros(len(condition), self.state_size)
        for time in range(max_words + 1):
            log_probs, _, state = self.step(token, state, condition[live])
            log_probs[:, [START, UNKNOWN]] = -torch.inf
            token = log_probs.argmax(1, keepdim=True) if greedy else _draw(log_probs)
            rows[live, time] = token[:, 0]
            going = token[:, 0] != END
            live, token, state = live[going], token[going], state[going]
            if not len(live):
                return rows[:, : time + 1]
        return rows


def _draw(log_probs: Tensor) -> Tensor:
    """One random number a row, where `multinomial` takes one for every word."""
    totals = log_probs.exp().cumsum(dim=1)
    drawn = torch.searchsorted(totals, torch.rand_like(totals[:, :1]) * totals[:, -1:], right=True)
    return drawn.clamp(max=totals.shape[1] - 1)
