"""The writer: a gated decoder that puts a plan into words.

At each step its gate mixes a pointer to the plan's unused phrases with the joining words. It has no
other words, so it can add no fact of its own.
"""

import copy
from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from gatecap.decoding.phrases import Number, Role
from gatecap.text.vocabulary import END, SPECIAL_TOKENS
from gatecap_trainer.captioner.settings import Writing

_NEVER = -1e4
_HEADS, _LAYERS = 4, 2
# A concept's own embedding is hidden this often, so that its kind and meaning can stand in for it.
_OWN_DROPPED = 0.25


class Meanings(nn.Module):
    """A concept's embedding, from what is known of it and its kinds. Row 0 is an empty slot."""

    traits: Tensor
    lineages: Tensor

    def __init__(self, traits: Tensor, lineages: Tensor, width: int) -> None:
        super().__init__()
        self.register_buffer("traits", traits)
        self.register_buffer("lineages", lineages)  # (concepts, depth): itself first, then 0s
        self.of_traits = nn.Linear(traits.shape[1], width)
        self.own = nn.Embedding(len(traits), width, padding_idx=0)
        nn.init.zeros_(self.own.weight)

    def forward(self, concepts: Tensor) -> Tensor:
        lineages = self.lineages[concepts]
        if self.training:
            lineages[..., 0] *= torch.rand(concepts.shape, device=concepts.device) > _OWN_DROPPED
        meanings: Tensor = self.of_traits(self.traits[concepts]) + self.own(lineages).sum(dim=-2)
        return meanings


class Writer(nn.Module):
    """A token is a special one, a joining word, or one of the plan's slots, in that order."""

    def __init__(self, meanings: nn.Module, joiners: int, slots: int, settings: Writing) -> None:
        super().__init__()
        width, state = settings.width, settings.state
        self.words, self.slots, self.state_size = (
            len(SPECIAL_TOKENS) + joiners,
            slots,
            state + slots,
        )
        self.meanings, self.forms = meanings, nn.Linear(len(Number) + len(Role), width, bias=False)
        self.layers = nn.ModuleList(_Attention(width) for _ in range(_LAYERS))
        self.norm = nn.LayerNorm(width)
        self.embedding = nn.Embedding(self.words, width)
        self.cell = nn.GRU(2 * width, state, batch_first=True)
        self.query, self.mix = nn.Linear(state, width), nn.Linear(state + width, state)
        self.pointer, self.joiner = nn.Linear(state, width), nn.Linear(state, self.words)
        self.gate = nn.Linear(state, 1)
        nn.init.normal_(self.forms.weight, std=0.3)

    def with_table(self, concepts: int) -> "Writer":
        """The same writer, with each concept's embedding worked out once."""
        writer = copy.deepcopy(self).eval()
        table = writer.meanings(torch.arange(concepts + 1)).detach()
        writer.meanings = nn.Embedding.from_pretrained(table)
        return writer.requires_grad_(False)

    def read(self, concepts: Tensor, forms: Tensor) -> Tensor:
        """(batch, slots, width). `concepts` count from 1, since 0 is an empty slot."""
        steps = torch.tensor([int(role) for role in Role], device=forms.device)
        numbers = forms[..., None] % len(Number) == torch.arange(len(Number), device=forms.device)
        flags = torch.cat([numbers.float(), (forms[..., None] // steps % 2).float()], dim=2)
        phrases = self.meanings(concepts) + self.forms(flags)
        for layer in self.layers:
            phrases = layer(phrases, (concepts == 0) * _NEVER)
        normalised: Tensor = self.norm(phrases)
        return normalised

    def follow(self, concepts: Tensor, forms: Tensor, tokens: Tensor) -> Tensor:
        """The log-probabilities of what comes after each of `tokens`, (batch, steps)."""
        phrases = self.read(concepts, forms)
        pointed = self._pointed(tokens, concepts.shape[1])
        unused = (concepts > 0)[:, None] * (1 - pointed.cumsum(dim=1))
        states, _ = self.cell(self._inputs(tokens, pointed, unused, phrases))
        return self._next(states, unused, phrases, forms)[0]

    def loss(self, batches: Sequence[Sequence[Tensor]]) -> Tensor:
        """The mean over the words of them all. Each is `follow`'s arguments, and then targets."""
        device = self.gate.weight.device
        losses = [
            F.nll_loss(self.follow(*inputs).transpose(1, 2), targets, reduction="none")[
                targets >= 0
            ]
            for *inputs, targets in ([x.to(device) for x in batch] for batch in batches)
        ]
        return torch.cat(losses).mean()

    def forward(self, token: Tensor, state: Tensor, condition: Tensor) -> tuple[Tensor, ...]:
        """One step. `condition` has the slots' concepts and then their forms."""
        concepts, forms = condition.long().split(self.slots, dim=1)
        phrases, pointed = self.read(concepts, forms), self._pointed(token, self.slots)
        hidden, used = state[:, : -self.slots], state[:, -self.slots :] + pointed[:, 0]
        unused = ((concepts > 0) * (1 - used))[:, None]
        hidden = gru_step(self.cell, self._inputs(token, pointed, unused, phrases)[:, 0], hidden)
        log_probs, gate = self._next(hidden[:, None], unused, phrases, forms)
        return log_probs[:, 0], gate[:, 0], torch.cat([hidden, used], dim=1)

    def _pointed(self, tokens: Tensor, slots: int) -> Tensor:
        return (tokens[..., None] - self.words == torch.arange(slots, device=tokens.device)).float()

    def _inputs(self, tokens: Tensor, pointed: Tensor, unused: Tensor, phrases: Tensor) -> Tensor:
        is_word = tokens < self.words
        last = self.embedding(tokens * is_word) * is_word[..., None] + pointed @ phrases
        left = unused @ phrases / (unused.sum(dim=2, keepdim=True) + 1).sqrt()
        return torch.cat([last, left], dim=2)

    def _next(
        self, states: Tensor, unused: Tensor, phrases: Tensor, forms: Tensor
    ) -> tuple[Tensor, Tensor]:
        keys, closed = phrases.transpose(1, 2) / phrases.shape[2] ** 0.5, (1 - unused) * _NEVER
        attended = ((self.query(states) @ keys + closed).softmax(dim=2) * unused) @ phrases
        states = states + F.silu(self.mix(torch.cat([states, attended], dim=2)))
        gate = self.gate(states) + closed.amax(dim=2, keepdim=True)
        # The sentence cannot end before its subject.
        is_owed = (unused * (forms >= int(Role.MAIN))[:, None]).amax(dim=2, keepdim=True)
        is_end = torch.arange(self.words, device=states.device) == END
        words = (self.joiner(states) + is_owed * is_end * _NEVER).log_softmax(dim=2)
        slots = (self.pointer(states) @ keys + closed).log_softmax(dim=2)
        mixed = [words - F.softplus(gate), slots - F.softplus(-gate)]
        return torch.cat(mixed, dim=2), gate.sigmoid()


def gru_step(cell: nn.GRU, inputs: Tensor, state: Tensor) -> Tensor:
    """The next state. It is written out, since the exporter cannot trace a GRU's free batch."""
    weights = dict(cell.named_parameters())
    given = F.linear(inputs, weights["weight_ih_l0"], weights["bias_ih_l0"]).chunk(3, dim=1)
    kept = F.linear(state, weights["weight_hh_l0"], weights["bias_hh_l0"]).chunk(3, dim=1)
    reset, update = (given[0] + kept[0]).sigmoid(), (given[1] + kept[1]).sigmoid()
    return (1 - update) * (given[2] + reset * kept[2]).tanh() + update * state


class _Attention(nn.Module):
    """A transformer layer with no positions, since a plan has no order."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.inward = nn.Sequential(nn.LayerNorm(width), nn.Linear(width, 3 * width))
        self.outward = nn.Linear(width, width)
        self.feed = nn.Sequential(
            nn.LayerNorm(width), nn.Linear(width, 2 * width), nn.ReLU(), nn.Linear(2 * width, width)
        )

    def forward(self, phrases: Tensor, closed: Tensor) -> Tensor:
        heads = self.inward(phrases).unflatten(2, (3 * _HEADS, -1)).transpose(1, 2)
        queries, keys, values = heads.chunk(3, dim=1)
        scores = queries @ keys.transpose(2, 3) / keys.shape[3] ** 0.5 + closed[:, None, None]
        phrases = phrases + self.outward(
            (scores.softmax(dim=3) @ values).transpose(1, 2).flatten(2)
        )
        result: Tensor = phrases + self.feed(phrases)
        return result
