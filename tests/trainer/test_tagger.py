import math

import pytest
import torch
from torch.nn import functional as F

from gatecap.text.labels import Label, LabelTable
from gatecap_trainer.data.corpus import build_corpus
from gatecap_trainer.papers.honda.detectors import LinearDetector, label_prompts, naming_matrix
from gatecap_trainer.papers.honda.settings import Tagging
from gatecap_trainer.recipes.schema import Text
from gatecap_trainer.tokens import Sentence
from support.tiny_training import SENTENCES

LABELS = LabelTable([Label("cat", ("cats",)), Label("owl"), Label("hot dog"), Label("dog")])
ENGLISH = build_corpus(SENTENCES, Text())
THINGS = torch.eye(64)
# Both prompts of the nth label or background thing lie on the nth axis.
PROMPTS = THINGS[: len(label_prompts(LABELS.labels, ENGLISH)) // 2].repeat_interleave(2, dim=0)


def named(*texts):
    return naming_matrix(LABELS, list(map(Sentence.of, texts)))


def test_prompts_have_articles_and_sentences_name_labels_in_any_form():
    assert label_prompts(LABELS.labels, ENGLISH)[1:3] == [
        "there is a cat in the scene",
        "a photo of an owl",
    ]
    assert named("Two cats and a cat.", "a hot dog").T.tolist() == [[1, 0, 0, 0], [0, 0, 1, 0]]


def test_a_photo_scores_its_own_label_across_the_gap_between_photos_and_text():
    photos = F.normalize(0.4 * THINGS[:8] + THINGS[-1] + THINGS[0], dim=1)  # all lean to "cat"
    tagger = LinearDetector.tagger(
        PROMPTS, photos.mean(dim=0), named("a cat", "an owl", "a hot dog", "a dog"), Tagging()
    )
    assert torch.equal(tagger(photos) > 0.5, torch.eye(8, 4, dtype=torch.bool))


def test_the_mean_photo_scores_each_label_by_its_clamped_share_of_the_text():
    text = named(*["a cat"] * 98, "an owl", "an owl")
    logits = LinearDetector.tagger(PROMPTS, THINGS[-1], text, Tagging())(THINGS[-1:]).logit()
    expected = [0.9 + 1.1 * math.log(share) for share in (0.1, 0.02, 0.001, 0.001)]
    assert logits[0].tolist() == pytest.approx(expected, abs=1e-3)
