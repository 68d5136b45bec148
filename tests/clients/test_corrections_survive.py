"""A seeded mix of edits, reviews, new photos, moves and `kill -9` never loses a correction."""

import os
import random
from itertools import count
from pathlib import Path

import pytest

from support import killable
from support.outputs import FLAGS, METADATA, captions, edit

PHOTOS = Path("photos")
SUFFIXES = {"sidecar": ".txt", "xmp": ".xmp"}


class Story:
    """Each caption starts with its photo's own word, such as "photo7"."""

    def __init__(self, kind, seed, model):
        self.kind, self.model, self.random = kind, model, random.Random(f"{kind} {seed}")
        self.output = {"metadata": METADATA, "sidecar": PHOTOS, "xmp": PHOTOS}.get(kind, kind)
        self.numbers, self.expected, self.in_state, self.kills = count(), {}, [], 0

    def photos(self):
        return sorted(PHOTOS.rglob("*.jpg"))

    def new_path(self):
        path = PHOTOS / self.random.choice(["", "x", "y"]) / f"{self.random.randrange(99)}.jpg"
        path.parent.mkdir(parents=True, exist_ok=True)
        return self.new_path() if list(path.parent.glob(f"{path.stem}.*")) else path

    def correction(self, word):
        self.expected[word] = f"{word} corrected {next(self.numbers)}"
        return self.expected[word]

    def add_a_photo(self):
        number, path = next(self.numbers), self.new_path()
        word = self.expected[f"photo{number}"] = f"photo{number}"
        path.write_text(word)
        os.utime(path, (number, number))

    def edit_the_output(self):
        name, text = self.random.choice(sorted(captions(self.kind).items()))
        word = text.split()[0]
        if self.kind not in SUFFIXES or (PHOTOS / name).read_text() == word:
            edit(self.kind, name, self.correction(word))

    def correct_on_the_page(self):
        word = self.random.choice(self.in_state)
        before, text = self.expected[word], self.correction(word)
        work = killable.correct, self.output, word, text
        self.kills += killable.killed_at(self.random.randint(1, 9), *work)
        if not (killable.SAVED.exists() and killable.SAVED.read_text() == text):
            self.expected[word] = before

    def move(self, old, new, with_sidecar):
        old.rename(new)
        suffix = SUFFIXES.get(self.kind, ".none")
        if with_sidecar and old.with_suffix(suffix).exists():
            old.with_suffix(suffix).rename(new.with_suffix(suffix))

    def move_a_photo(self):
        self.move(self.random.choice(self.photos()), self.new_path(), with_sidecar=True)

    def swap_two_photos(self):
        (one, other), spare = self.random.sample(self.photos(), 2), PHOTOS / "spare.jpg"
        for old, new in ((one, spare), (other, one), (spare, other)):
            self.move(old, new, with_sidecar=True)

    def rename_a_folder(self):
        if (folder := self.random.choice(self.photos()).parent) != PHOTOS:
            folder.rename(PHOTOS / f"folder{next(self.numbers)}")

    def run_and_kill(self):
        flags = [*FLAGS[self.kind], *["--restart"] * (self.random.random() < 0.3)]
        moment = self.random.randint(1, 16)
        self.kills += killable.killed_at(moment, killable.caption, self.model, *flags)

    def run_and_check(self):
        killable.killed_at(0, killable.caption, self.model, *FLAGS[self.kind])
        words = {path.relative_to(PHOTOS).as_posix(): path.read_text() for path in self.photos()}
        assert captions(self.kind) == {name: self.expected[word] for name, word in words.items()}
        assert not [x for photo in self.photos() for x in photo.parent.glob(".gatecap-*.tmp")]
        self.in_state = sorted(words.values())

    def tell(self, steps):
        for _ in range(4):
            self.add_a_photo()
        self.run_and_check()
        weights = {self.add_a_photo: 2, self.edit_the_output: 4, self.correct_on_the_page: 2}
        weights |= {self.move_a_photo: 2, self.swap_two_photos: 1, self.rename_a_folder: 1}
        weights |= {self.run_and_kill: 4, self.run_and_check: 1}
        for step in self.random.choices(list(weights), list(weights.values()), k=steps):
            print(step.__name__)
            step()
        self.run_and_check()


@pytest.mark.parametrize("seed", range(int(os.environ.get("SEEDS", 1))))
@pytest.mark.parametrize("kind", ["out.csv", "metadata", "sidecar", "xmp"])
def test_no_correction_is_lost(kind, toy_bundle, tmp_path, monkeypatch, seed):
    monkeypatch.chdir(tmp_path)
    story = Story(kind, seed, toy_bundle)
    story.tell(steps=40)
    assert story.kills
    assert killable.SAVED.exists()
    assert any("corrected" in text for text in story.expected.values())
