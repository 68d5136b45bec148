"""A field's search, on a writer that knows "a dog runs", "a cat runs" and little else."""

import numpy as np

from gatecap.backend import Step
from gatecap.decoding.consensus import ConsensusSearch, Expected
from gatecap.decoding.search import Constraints, decode
from gatecap.text.vocabulary import END, START, Vocabulary

WORDS = Vocabulary(["a", "dog", "cat", "runs", "sofa"])
A, DOG, CAT, RUNS, SOFA = WORDS.encode(WORDS.words)


class Writer:
    def step(self, tokens, state, condition):
        chances = np.full((len(WORDS), len(WORDS)), 1e-5, np.float32)
        chances[[START, A, A, RUNS], [A, DOG, CAT, END]] = 1, 0.9, 0.1, 1
        chances[np.ix_([DOG, CAT], [RUNS, END])] = 0.5
        return Step(np.log(chances[tokens[:, 0]]), np.zeros((len(tokens), 1)), state)


def caption(shares, max_words=10, vetoes=()):
    ngrams = np.array([(START,) * (4 - len(x)) + x for x in shares])
    expected = Expected(ngrams, np.array([*shares.values()]), np.ones(len(shares)), 3, 6)
    constraints = Constraints(WORDS, (), vetoes, (), max_words, beam_width=3)
    planned = np.array([DOG, CAT, RUNS, SOFA])
    search = ConsensusSearch(constraints, np.zeros(1), 1, np.array([A]), planned, expected)
    decode([search], Writer())
    return " ".join(search.best.words), search.is_truncated


def test_agreement_outweighs_the_writers_habit():
    assert caption({(CAT,): 0.8, (DOG,): 0.1, (CAT, RUNS): 0.5}) == ("a cat runs", False)


def test_no_agreement_is_worth_a_word_that_the_writer_cannot_place():
    assert caption({(SOFA,): 1.0, (CAT,): 0.3})[0] == "a cat"


def test_under_a_limit_it_ends_where_a_sentence_can():
    assert caption({(CAT,): 0.8, (CAT, RUNS): 0.5}, max_words=2) == ("a cat", True)


def test_a_ban_gives_the_next_best():
    assert caption({(CAT,): 0.8, (DOG,): 0.1}, vetoes=[lambda words: {"cat"}])[0] == "a dog"
