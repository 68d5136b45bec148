"""A field's evidence for a word: the share of the photo's neighbours that use it.

The bundle holds no sentence, so that share is foretold from the condition, by least squares.
"""

import torch
from scipy import sparse
from torch import Tensor, nn
from torch.nn import functional as F

from gatecap.text.vocabulary import SPECIAL_TOKENS, Vocabulary
from gatecap_trainer.methods.consensus.examples import Examples
from gatecap_trainer.methods.naming.building import is_unreadable


@torch.no_grad()
def fit_evidence(
    examples: Examples, uses: sparse.csr_array, vocabulary: Vocabulary, unjudged: tuple[str, ...]
) -> nn.Linear:
    """`uses` is (sentences, tokens). An `unjudged` word always gets 1, and a code always 0."""
    inputs = F.pad(examples.conditions, (0, 1), value=1.0)
    neighbours = examples.neighbours(torch.arange(len(examples)).numpy()).matrix(uses.shape[0])
    moments: Tensor = torch.from_numpy(uses.T @ (neighbours.T @ inputs.numpy())).T
    weights = torch.linalg.solve(inputs.T @ inputs + torch.eye(inputs.shape[1]), moments).T
    for token, word in enumerate(vocabulary.tokens):
        if is_unreadable(word) or word in SPECIAL_TOKENS + unjudged:
            weights[token], weights[token, -1] = 0.0, not is_unreadable(word)
    evidence = nn.Linear(inputs.shape[1] - 1, len(vocabulary)).requires_grad_(False)
    evidence.load_state_dict({"weight": weights[:, :-1], "bias": weights[:, -1]})
    return evidence
