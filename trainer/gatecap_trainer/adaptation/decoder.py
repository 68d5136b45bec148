"""A field's decoder: the first model's, given the text's words, and briefly trained on it."""

from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from gatecap.text.vocabulary import SPECIAL_TOKENS, UNKNOWN, Vocabulary
from gatecap_trainer.adaptation.base import Base
from gatecap_trainer.adaptation.settings import AdaptRecipe
from gatecap_trainer.loop.distributed import World
from gatecap_trainer.loop.fit import Stage, StepContext, fit
from gatecap_trainer.methods.consensus.examples import Examples
from gatecap_trainer.methods.consensus.imitation import imitation_loss
from gatecap_trainer.methods.consensus.memory import Memory
from gatecap_trainer.methods.consensus.targets import Targets
from gatecap_trainer.models.decoder import GatedDecoder
from gatecap_trainer.models.losses import Losses
from gatecap_trainer.tokens import PAD

_BATCHES_SORTED = 8


@torch.no_grad()
def warm_start(
    base: Base,
    vocabulary: Vocabulary,
    word_directions: Tensor,
    memory: Memory,
    conditions: Tensor,
    is_english: bool,
) -> GatedDecoder:
    """`word_directions` are in the memory's space, and `conditions` are typical of it."""
    first, known = base.decoders[0], Vocabulary(base.manifest.vocabulary)
    cosines = F.normalize(word_directions @ memory.axes.T) @ base.word_directions.T
    cosines[:, : len(SPECIAL_TOKENS)] = -torch.inf
    mixes = (cosines / base.recipe.field.word_temperature).softmax(dim=1)
    for token, word in enumerate(vocabulary.tokens):
        if word in SPECIAL_TOKENS or (is_english and word in known):
            mixes[token] = F.one_hot(torch.tensor(known.encode([word])), len(known))
    weights = first.state_dict()
    for name in ("embedding.weight", "output.weight", "output.bias"):
        weights[name] = mixes @ weights[name]

    # The same meaning should give the decoder the same start as before.
    gists = F.normalize(conditions * memory.spread @ memory.axes.T @ base.to_gist)
    size = gists.shape[1]
    to_gist = torch.linalg.lstsq(conditions, gists * size**0.5, driver="gelsd").solution
    weights["project.weight"] = weights["project.weight"][:, :size] @ to_gist.T
    decoder = GatedDecoder(base.recipe.decoder, conditions.shape[1], len(vocabulary))
    decoder.load_state_dict(weights)
    return decoder


def train_decoder(
    decoder: GatedDecoder, examples: Examples, targets: Targets, recipe: AdaptRecipe, world: World
) -> None:
    settings, size = recipe.field, recipe.fitting.batch_size
    steps = round(settings.steps_a_sentence * len(targets.rows))
    steps = min(max(steps, settings.least_steps), settings.most_steps)
    lengths = (targets.rows != PAD).sum(axis=1)[examples.targets.numpy()].max(axis=1)

    # Sentences of like length share a batch, so that little of the work is on padding.
    random = np.random.default_rng(recipe.seed)
    shape = -(-steps // _BATCHES_SORTED), _BATCHES_SORTED * size
    drawn = np.resize(random.permutation(len(examples)), shape)
    batches = np.take_along_axis(drawn, lengths[drawn].argsort(axis=1), axis=1).reshape(-1, size)
    random.shuffle(batches)

    def losses(context: StepContext) -> Losses:
        queries = batches[context.step]
        return imitation_loss(decoder, examples, targets, recipe.fitting, queries, context)

    with TemporaryDirectory() as folder:
        stage = Stage("Learning to write", decoder, losses, steps, recipe.fitting)
        fit(stage, Path(folder), recipe.seed, world)
    embedding = decoder.cpu().requires_grad_(False).embedding.weight
    # Only a prefix brings an unknown word, such as a new brand. It is read as the openings are.
    embedding[UNKNOWN] = embedding[np.unique(targets.rows[:, 0])].mean(dim=0)
