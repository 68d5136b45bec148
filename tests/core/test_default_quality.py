"""Floors under the shipped model's scores, on fixed samples of validation photos.

`pytest -rP` shows the scores. Raise a floor with the model, but leave it some points under the
score: the int8 encoder rounds differently on each kind of CPU, and so changes a few captions.
"""

from statistics import fmean

import pytest

from gatecap import Captioner
from gatecap_trainer.evaluation.references import read_references
from gatecap_trainer.evaluation.scores import quick_cider
from gatecap_trainer.evaluation.subjects import names_subject, read_subjects

MIN_CIDER = 1.08  # it scores 1.17, on pycocoevalcap's scale
MIN_SUBJECTS_NAMED = 0.67  # it names 0.75


@pytest.fixture(scope="module")
def captioner():
    return Captioner.load()


def captioned_sample(captioner, folder, references, count):
    """The captions of photos spread evenly over the folder, and the references of each."""
    photos = sorted(folder.glob("*.jpg"))
    sample = [photos[place * len(photos) // count] for place in range(count)]
    captions = [caption.text for caption in captioner.caption_many(sample)]
    return captions, [references.for_photo(photo.name) for photo in sample]


def test_cider_on_coco(captioner, shared):
    references = read_references(shared / "data/coco/captions_val.json")
    sample = captioned_sample(captioner, shared / "data/coco/val", references, 60)
    print(cider := quick_cider(*sample).mean())
    assert cider >= MIN_CIDER


def test_everyday_subjects_are_named(captioner, shared):
    subjects = read_subjects(shared / "data/subjects/everyday.tsv")
    sample = captioned_sample(captioner, shared / "data/subjects/everyday", subjects, 40)
    print(named := fmean(map(names_subject, *sample)))
    assert named >= MIN_SUBJECTS_NAMED
