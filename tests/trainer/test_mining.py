import numpy as np
import pytest
import torch

from gatecap import SetupError
from gatecap.text.labels import Label, LabelTable
from gatecap.text.vocabulary import Vocabulary
from gatecap_trainer.loop.distributed import Processes
from gatecap_trainer.loop.fit import StepContext
from gatecap_trainer.papers.honda.mining import Mined, mine
from gatecap_trainer.papers.honda.pairs import PairBatches
from gatecap_trainer.papers.honda.parser import AdjectiveParser
from gatecap_trainer.papers.honda.settings import Mining
from gatecap_trainer.tokens import Sentence

CAT, DOG, COUCH, HOT_DOG = range(4)
LABELS = LabelTable([Label("cat", ("cats",)), Label("dog"), Label("couch"), Label("hot dog")])
TEXTS = [
    "a black cat sleeps on a couch",
    "two small cats sit near a brown dog",
    "a cat on couch all day long",
    "a dog that is not at all on a couch",
    "a man eats a hot dog with a cat",
    "a big old friendly dog is on a soft couch",
]
SENTENCES = list(map(Sentence.of, TEXTS))


def test_the_papers_rules(parser):
    mined = mine(SENTENCES, LABELS, Mining(), AdjectiveParser(parser).described_nouns)
    # "hot" is part of a name, so the hot dog is never described, and its pair goes with it.
    assert mined.singles == {CAT: [0, 1], DOG: [1, 5], COUCH: [5]}
    assert mined.pairs == {(CAT, DOG): [1], (CAT, COUCH): [0], (DOG, COUCH): [5]}


def test_quotas_are_kept_and_parsing_stops_when_they_are_full():
    parsed = []

    def second_word_describes_third(sentences):
        parsed.extend(sentences)
        return np.tile([-1, 2, -1, -1, -1, 6, -1], (len(sentences), 1))

    sentences = [Sentence.of("a black cat on a red couch")] * 10_000
    settings = Mining(most_for_pair=3, most_for_object=5)
    mined = mine(sentences, LABELS, settings, second_word_describes_third)
    assert (len(mined.pairs[CAT, COUCH]), len(mined.singles[CAT])) == (3, 5)
    assert len(parsed) < 3000


def test_a_missing_parser_says_how_to_get_it():
    with pytest.raises(SetupError, match="python -m spacy download xx_none"):
        AdjectiveParser("xx_none").parse(SENTENCES)


def test_a_pair_gives_three_examples_and_gates_only_the_objects_sampled():
    mined = Mined({CAT: [0], DOG: [1], COUCH: [5]}, {(CAT, COUCH): [0], (CAT, DOG): [1]})
    has = np.array([[0, 1, 0, 0], [1, 0, 1, 0]], bool)  # no photo has both cat and dog
    vocabulary = Vocabulary(sorted(set(" ".join(TEXTS).split())))
    batches = PairBatches(mined, SENTENCES, has, torch.tensor([[0.0], [1.0]]), LABELS, vocabulary)
    batch = batches.batch(StepContext((0,), 0, 0, Processes(torch.device("cpu"))), 8)
    gated = [[vocabulary.tokens[x] for x in row[on]] for row, on in zip(*batch[1:], strict=True)]
    assert gated == [["cat", "couch"], ["cat"], ["couch"]]
    assert batch.condition.tolist() == [[1.0]] * 3
