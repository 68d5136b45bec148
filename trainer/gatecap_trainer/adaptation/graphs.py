"""The graphs that `adapt` adds to a bundle."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from gatecap_trainer.adaptation.settings import AdaptRecipe
from gatecap_trainer.captioner.regions import cell_boxes
from gatecap_trainer.methods.consensus.memory import Memory
from gatecap_trainer.methods.naming.heads import COSINE_SCALE, Head, regress
from gatecap_trainer.models.decoder import GatedDecoder

NAMES = "names"
# The names graph gives these, in place of the first model's, which become "base_" and the name.
OVERRULED = ("scores", "salience", "subject", "condition", "boxes")
_NEVER = -1e4  # a log-probability that FP16 can hold


class OwnNames(Head):
    """Makes one of the user's names the subject, where it stands up to the model's own."""

    INPUTS = ("features", "regions", "prominence", "gist", *(f"base_{x}" for x in OVERRULED))
    recipe: AdaptRecipe
    directions: Tensor  # (names, features), among the centred photos
    # With these, a centred cosine becomes a plain one, which tells like things apart better.
    lengths: Tensor
    offsets: Tensor
    labels: Tensor  # (names,)
    slot_codes: Tensor  # (names, size)
    added: Tensor  # the rows of the labels that the first model lacks, in the labels' order

    def forward(
        self,
        features: Tensor,
        regions: Tensor,
        prominence: Tensor,
        gist: Tensor,
        scores: Tensor,
        salience: Tensor,
        subject: Tensor,
        condition: Tensor,
        boxes: Tensor,
    ) -> tuple[Tensor, ...]:
        recipe, settings = self.recipe, self.recipe.own_names
        found = self.views(features, regions) @ self.directions.T * COSINE_SCALE
        whole, maps = found[:, 0], found[:, 1:]
        signals = {"whole": whole, "best_region": maps.amax(dim=1), "mean_region": maps.mean(dim=1)}
        own, rivals = (
            x.logsumexp(1, True) for x in (regress(recipe.salience, signals), prominence)
        )
        chance = (own - rivals + settings.bias).sigmoid()
        cosines = F.normalize(features, dim=1) @ self.directions.T * self.lengths + self.offsets
        chances = chance * (settings.sharpness * cosines).softmax(dim=1)

        best, is_used = chances.argmax(dim=1), chance >= settings.least_chance
        named = torch.cat([gist, self.slot_codes[best]], dim=1)
        if len(self.added):
            regional = recipe.regions
            more = cell_boxes(maps[:, :, self.added], regional.box_sharpness, regional.box_reach)
            boxes = torch.cat([boxes, more], dim=1)
        return (
            self._raised(scores, chances),
            self._raised(salience, chances),
            torch.where(is_used, self.labels[best].unsqueeze(1), subject),
            torch.where(is_used, named, condition),
            boxes.clone(),
        )

    def _raised(self, base: Tensor, chances: Tensor) -> Tensor:
        padded, places = F.pad(base, (0, len(self.added))), self.labels.expand_as(chances)
        return padded.scatter(1, places, padded.gather(1, places).maximum(chances))


class FieldMemory(Memory):
    """Its search also draws on what the first model makes of the photo."""

    text_mean: Tensor  # (features,)
    lengths: Tensor  # (sentences,): of each vector, before it was made a unit
    gist_spread: Tensor  # (the first memory's dimensions,)
    from_gist: Tensor  # (those, dimensions)

    def recall(
        self, features: Tensor, gist: Tensor, trust: Tensor, nearest: int
    ) -> tuple[Tensor, Tensor]:
        """The condition, and the photo's mean plain cosine to its `nearest` few neighbours.

        `gist` is the first memory's. It is made of sentences, so it lies nearer to these than a
        photo does, but only an everyday photo has one to `trust`.
        """
        everyday = F.normalize(gist * self.gist_spread, dim=1) @ self.from_gist
        queries = self.queries(self.project(features) + trust * everyday)
        rows, weights = self._nearest(self._packed.dot(queries * self.steps))
        neighbours, units = self._packed.take(rows) * self.steps, F.normalize(features, dim=1)
        cosines = (neighbours * (units @ self.axes).unsqueeze(1)).sum(dim=2) * self.lengths[rows]
        cosines = cosines + units @ self.text_mean.unsqueeze(1)
        few = cosines.topk(min(nearest, self.neighbours), dim=1).values
        return self.blend(neighbours, weights), few.mean(dim=1, keepdim=True)


class FieldHeads(nn.Module):
    """Gives what `gatecap.older.field.field_outputs` names."""

    INPUTS = ("features", "prominence", "gist", "familiarity")
    topics: Tensor  # (built-in labels, 1): how much the text is about each

    def __init__(
        self, memory: FieldMemory, evidence: nn.Linear, topics: Tensor, recipe: AdaptRecipe
    ) -> None:
        super().__init__()
        self.memory, self.evidence, self.recipe = memory, evidence, recipe
        self.register_buffer("topics", topics)

    def forward(
        self,
        features: Tensor,
        prominence: Tensor,
        gist: Tensor,
        familiarity: Tensor,
    ) -> tuple[Tensor, Tensor, Tensor]:
        settings = self.recipe.field
        trust = settings.gist_weight * familiarity**2
        own, nearness = self.memory.recall(features, gist, trust, settings.nearest)
        signals = {
            "nearness": nearness,
            "topic": prominence.softmax(dim=1) @ self.topics,
            "prominence": prominence.logsumexp(dim=1, keepdim=True),
        }
        in_field = regress(self.recipe.in_field, signals).sigmoid()
        return own, in_field, self.evidence(own).clamp(0.0, 1.0)


class DecoderSwitch(nn.Module):
    """One step of whichever decoder the condition's last component names."""

    def __init__(self, decoders: Sequence[GatedDecoder]) -> None:
        super().__init__()
        self.decoders = nn.ModuleList(decoders)
        self._each = list(decoders)

    def forward(self, token: Tensor, state: Tensor, condition: Tensor) -> tuple[Tensor, ...]:
        widest = max(decoder.output.out_features for decoder in self._each)
        chosen: Sequence[Tensor] = ()
        for number, decoder in enumerate(self._each):
            size = decoder.output.out_features
            own = token.clamp(max=size - 1), state, condition[:, : decoder.condition_size]
            log_probs, *rest = decoder.step(*own)
            step = [F.pad(log_probs, (0, widest - size), value=_NEVER), *rest]
            is_chosen = condition[:, -1:] == number
            chosen = [torch.where(is_chosen, *x) for x in zip(step, chosen, strict=False)] or step
        return tuple(chosen)
