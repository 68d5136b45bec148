import numpy as np
import pytest
import torch

from gatecap.text.vocabulary import Vocabulary
from gatecap_trainer.methods.consensus.agreement import Agreement, Neighbours
from gatecap_trainer.methods.consensus.memory import FAMILIARITY_THRESHOLD, Memory
from gatecap_trainer.methods.consensus.student import Student, choose_teachers
from gatecap_trainer.tokens import token_rows
from support.tiny_training import SENTENCES

VOCABULARY = Vocabulary(sorted(set(" ".join(SENTENCES).split())))
AGREEMENT = Agreement(token_rows(SENTENCES, VOCABULARY))


def among(*sentences):
    rows = np.array([[SENTENCES.index(sentence) for sentence in sentences]])
    return Neighbours(rows, np.full(rows.shape, 1 / len(sentences), np.float32))


def test_agreement_is_one_for_a_copy_and_falls_with_each_fault():
    sentence = "a small cat near the dog"
    candidates = [
        sentence,
        "a small cat near the bed",
        "a small cat near the dog near the dog",
        "on",
    ]
    rows = token_rows(candidates, VOCABULARY)[None]
    copy, other, repeated, unrelated = AGREEMENT.of_sentences(rows, among(sentence))[0]
    assert copy == pytest.approx(1)
    assert 0.3 < other < 0.9
    assert 0.3 < repeated < 0.9
    assert unrelated < 0.01


def test_the_consensus_is_the_sentence_most_like_the_others():
    neighbours = among(
        "a black bed sitting on the couch",
        "a large cat near the dog",
        "a small cat near the dog",
        "a small cat near the bed",
    )
    scores = AGREEMENT.of_nearest(4, neighbours)[0]
    assert (scores.argmin(), scores.argmax()) == (0, 2)


def test_an_oddly_worded_sentence_is_the_least_typical_and_loses_a_tie():
    typicality = Agreement(token_rows(["the the a on", *SENTENCES], VOCABULARY)).typicality()
    assert typicality.argmin() == 0
    torch.manual_seed(0)
    embeddings = torch.randn(len(typicality), 32)
    embeddings[0] = embeddings[1]
    memory = Memory.of_sentences(embeddings, 16, 2, 0.06)
    memory.add_bias(0.006 * torch.from_numpy(typicality))
    rows, weights = memory.search(memory.vectors()[:1], memory.vectors())
    assert rows.tolist() == [[1, 0]]
    assert weights[0, 0] > weights[0, 1]


def test_teachers_cover_the_rare_words():
    sentences = [*SENTENCES, "a gnu", "a yak"]
    teachers = choose_teachers(sentences, 20)
    assert len(set(teachers)) == 20
    assert {"a gnu", "a yak"} < set(teachers)


def test_the_student_embeds_sentences_that_it_was_not_taught():
    table = np.random.default_rng(0).normal(size=(len(VOCABULARY), 16)).astype(np.float32)
    truth = np.stack([table[VOCABULARY.encode(x.split())].sum(axis=0) for x in SENTENCES])
    truth /= np.linalg.norm(truth, axis=1, keepdims=True)
    student = Student(SENTENCES[::2], truth[::2])
    cosines = torch.cosine_similarity(
        *map(torch.from_numpy, (student.embed(SENTENCES[1::2]), truth[1::2] - student.mean))
    )
    assert cosines.mean() > 0.9


def test_the_memory_crosses_the_gap_and_knows_a_foreign_photo():
    torch.manual_seed(0)
    topics, gap = torch.randn(8, 64), 2 * torch.randn(64)
    sentences = topics.repeat(50, 1) + 0.3 * torch.randn(400, 64)
    photos = topics.repeat(25, 1) + 0.5 * torch.randn(200, 64) + gap
    memory = Memory.of_sentences(sentences, 16, 20, 0.06)
    memory.adapt(photos, 0.5)
    rows, weights = memory.search(memory.queries(memory.project(photos)), memory.vectors())
    assert (rows % 8 == torch.arange(200).unsqueeze(1) % 8).all()
    condition, familiarity = memory(photos)
    torch.testing.assert_close(
        condition, memory.blend(memory.vectors()[rows], weights), atol=0.05, rtol=0
    )
    assert (familiarity < FAMILIARITY_THRESHOLD).float().mean() == pytest.approx(0.01, abs=0.006)
    assert memory(torch.randn(20, 64) + gap)[1].max() < FAMILIARITY_THRESHOLD
