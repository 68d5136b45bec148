import numpy as np
import torch

from gatecap.text.vocabulary import Vocabulary
from gatecap_trainer.captioner.settings import StudentSettings
from gatecap_trainer.captioner.student import Student, choose_teachers
from gatecap_trainer.tokens import Sentence
from support.tiny_training import SENTENCES

VOCABULARY = Vocabulary(sorted(set(" ".join(SENTENCES).split())))


def test_teachers_cover_the_rare_words():
    sentences = [*SENTENCES, "a gnu", "a yak"]
    teachers = [x.text for x in choose_teachers(list(map(Sentence.of, sentences)), 20)]
    assert len(set(teachers)) == 20
    assert {"a gnu", "a yak"} < set(teachers)


def test_the_student_embeds_sentences_that_it_was_not_taught():
    table = np.random.default_rng(0).normal(size=(len(VOCABULARY), 16)).astype(np.float32)
    truth = np.stack([table[VOCABULARY.encode(x.split())].sum(axis=0) for x in SENTENCES])
    truth /= np.linalg.norm(truth, axis=1, keepdims=True)
    student = Student.fit(SENTENCES[::2], truth[::2], StudentSettings())
    mean = student.tensors["mean"].numpy()
    cosines = torch.cosine_similarity(
        *map(torch.from_numpy, (student.embed(SENTENCES[1::2]), truth[1::2] - mean))
    )
    assert cosines.mean() > 0.9
