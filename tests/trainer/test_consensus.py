import numpy as np
import pytest
import torch

from gatecap.text.labels import Label, LabelTable
from gatecap.text.vocabulary import Vocabulary
from gatecap_trainer.captioner.student import Student, choose_teachers
from gatecap_trainer.methods.consensus.agreement import Agreement, Neighbours
from gatecap_trainer.methods.consensus.examples import make_examples
from gatecap_trainer.methods.consensus.memory import FAMILIARITY_THRESHOLD, Memory
from gatecap_trainer.methods.consensus.reward import Reward
from gatecap_trainer.methods.consensus.settings import ConsensusRecipe
from gatecap_trainer.methods.consensus.targets import Targets
from gatecap_trainer.methods.consensus.text_map import Projection
from gatecap_trainer.recipes.schema import SelfCritical
from gatecap_trainer.tokens import Sentence, token_rows
from support.tiny_training import COLOURS, SENTENCES

VOCABULARY = Vocabulary(sorted(set(" ".join(SENTENCES).split())))
RECIPE = ConsensusRecipe()
LABELS = LabelTable(map(Label, COLOURS))


def rows_of(texts, vocabulary=VOCABULARY):
    return token_rows([text.split() for text in texts], vocabulary)


AGREEMENT = Agreement(rows_of(SENTENCES), RECIPE.agreement)


def memory_of(embeddings, neighbours):
    projection = Projection.fit(embeddings, 16, RECIPE.memory.length_kept)
    return Memory.of_vectors(
        projection(embeddings), projection.axes, neighbours, 0.06, RECIPE.memory
    )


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
    rows = rows_of(candidates)[None]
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
    typicality = Agreement(rows_of(["the the a on", *SENTENCES]), RECIPE.agreement).typicality()
    assert typicality.argmin() == 0
    torch.manual_seed(0)
    embeddings = torch.randn(len(typicality), 32)
    embeddings[0] = embeddings[1]
    memory = memory_of(embeddings, 2)
    memory.add_bias(0.006 * torch.from_numpy(typicality))
    rows, weights = memory.search(memory.vectors()[:1], memory.vectors())
    assert rows.tolist() == [[1, 0]]
    assert weights[0, 0] > weights[0, 1]


def test_teachers_cover_the_rare_words():
    sentences = [*SENTENCES, "a gnu", "a yak"]
    teachers = [x.text for x in choose_teachers(list(map(Sentence.of, sentences)), 20)]
    assert len(set(teachers)) == 20
    assert {"a gnu", "a yak"} < set(teachers)


def test_the_student_embeds_sentences_that_it_was_not_taught():
    table = np.random.default_rng(0).normal(size=(len(VOCABULARY), 16)).astype(np.float32)
    truth = np.stack([table[VOCABULARY.encode(x.split())].sum(axis=0) for x in SENTENCES])
    truth /= np.linalg.norm(truth, axis=1, keepdims=True)
    student = Student.fit(SENTENCES[::2], truth[::2], RECIPE.student)
    mean = student.tensors["mean"].numpy()
    cosines = torch.cosine_similarity(
        *map(torch.from_numpy, (student.embed(SENTENCES[1::2]), truth[1::2] - mean))
    )
    assert cosines.mean() > 0.9


def test_the_memory_crosses_the_gap_and_knows_a_foreign_photo():
    torch.manual_seed(0)
    topics, gap = torch.randn(8, 64), 2 * torch.randn(64)
    sentences = topics.repeat(50, 1) + 0.3 * torch.randn(400, 64)
    photos = topics.repeat(25, 1) + 0.5 * torch.randn(200, 64) + gap
    memory = memory_of(sentences, 20)
    memory.adapt(photos, 0.5)
    rows, weights = memory.search(memory.queries(memory.project(photos)), memory.vectors())
    assert (rows % 8 == torch.arange(200).unsqueeze(1) % 8).all()
    condition, familiarity = memory(photos)
    torch.testing.assert_close(
        condition, memory.blend(memory.vectors()[rows], weights), atol=0.05, rtol=0
    )
    assert (familiarity < FAMILIARITY_THRESHOLD).float().mean() == pytest.approx(0.01, abs=0.006)
    assert memory(torch.randn(20, 64) + gap)[1].max() < FAMILIARITY_THRESHOLD


def test_examples_are_seeded_and_their_targets_are_on_the_querys_topic():
    torch.manual_seed(0)
    topics = torch.arange(len(SENTENCES)) // 9  # nine sentences for each pair of objects
    memory = memory_of(torch.randn(12, 64)[topics] + 0.1 * torch.randn(len(topics), 64), 8)
    examples = make_examples(memory, AGREEMENT, None, 300, RECIPE)
    assert (examples.conditions.shape, examples.targets.shape) == ((300, 16), (300, 1))
    torch.testing.assert_close(examples.weights.sum(dim=1), torch.ones(300))
    torch.testing.assert_close(examples.conditions.square().mean(dim=1), torch.ones(300))
    assert (examples.rows == examples.targets).any(dim=1).all()
    assert (topics[examples.targets[:, 0]] == topics[examples.rows[:, 0]]).float().mean() > 0.9
    assert len(topics[examples.targets].unique()) == 12
    again, other = (
        make_examples(memory, AGREEMENT, None, 300, ConsensusRecipe(seed=seed)) for seed in (0, 1)
    )
    assert torch.equal(examples.conditions, again.conditions)
    assert not torch.equal(examples.conditions, other.conditions)


def test_real_photos_are_at_most_their_share_of_the_examples():
    torch.manual_seed(0)
    memory = memory_of(torch.randn(len(SENTENCES), 64), 8)
    photos = torch.nn.functional.normalize(memory.vectors()[:1]).expand(50, -1)
    quiet = ConsensusRecipe(simulation={"photo_noise": 0})
    conditions = make_examples(memory, AGREEMENT, photos, 200, quiet).conditions
    assert torch.isclose(conditions, conditions[0], atol=1e-4).all(dim=1).sum() == 50


def test_the_decoder_gets_its_targets_words_and_draws_a_target_that_it_can_say():
    said, unsaid = map(SENTENCES.index, ("a small cat near the dog", "a black bed near the couch"))
    targets = Targets(rows_of(SENTENCES), np.array([[said]]), VOCABULARY, LABELS, 100)
    assert set(targets.vocabulary.words) == set(SENTENCES[said].split())
    assert np.flatnonzero(targets.is_object[said]).tolist() == [2, 5]
    assert set(targets.draw(np.array([[unsaid, said]] * 20), np.random.default_rng(0))) == {said}


@pytest.mark.parametrize(
    ("caption", "faults"),
    [
        ("a small cat near the dog", 0),
        ("a small cat near the couch", 1),  # no neighbour names it
        ("a small cat near the bed", 0.5),  # an eighth do, which is half of full support
        ("a small cat near the cat", 1),
        ("a small couch near the couch", 2),
    ],
)
def test_the_reward_is_agreement_less_invented_and_repeated_objects(caption, faults):
    everything = np.arange(len(SENTENCES))
    targets = Targets(rows_of(SENTENCES), everything, VOCABULARY, LABELS, 100)
    neighbours = among(*["a small cat near the dog"] * 7, "a small cat near the bed")
    reward = Reward(targets, AGREEMENT, SelfCritical(invention_penalty=0.1))
    earned, is_object = reward(rows_of([caption], targets.vocabulary), neighbours)
    agreed = AGREEMENT.of_sentences(rows_of([caption])[None], neighbours)
    assert earned.item() == pytest.approx(agreed.item() - 0.1 * faults, abs=1e-6)
    assert np.flatnonzero(is_object).tolist() == [2, 5]
