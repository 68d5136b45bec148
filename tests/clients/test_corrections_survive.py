"""The rule, held against a seeded mix of all that people do to photos and outputs, and `kill -9`.

The model of whose words are whose is a dictionary by content. Each photo's content is a word such
as "photo7", and every text about it starts with that word, which the product makes no use of.
"""

import os
import random
from collections import Counter
from itertools import count
from pathlib import Path

import pytest

from gatecap import SetupError
from gatecap_client.job.engines import LocalModel
from gatecap_client.outputs.examples import read_examples
from support import killable
from support.outputs import FLAGS, captions, edit, read_rows, write_rows

PHOTOS = Path("photos")


class Story:
    def __init__(self, kind, seed, model):
        self.kind, self.model, self.random = kind, model, random.Random(f"{kind} {seed}")
        self.numbers, self.version, self.kills = count(), 0, 0
        self.words = {}  # a person's caption, by photo
        self.copied, self.left_out = set(), set()
        self.vacated = set()  # A new photo here would be a retouch, until a run has seen the gap.
        self.moves_output = False  # whether rows or sidecars are renamed with the photos just now

    def photos(self):
        return {
            x.relative_to(PHOTOS).as_posix(): x.read_text() for x in sorted(PHOTOS.rglob("*.jpg"))
        }

    def free_name(self):
        name = f"{self.random.choice(['', '', 'x/'])}{self.random.randrange(16)}.jpg"
        (PHOTOS / name).parent.mkdir(parents=True, exist_ok=True)
        return self.free_name() if name in {*self.photos(), *self.vacated} else name

    def some(self, items):
        """One whose text starts with a photo that is there, and has no twin."""
        single = {*self.photos().values()} - self.copied - self.left_out
        fitting = [item for item, text in items if text and text.split()[0] in single]
        return self.random.choice(fitting) if fitting else None

    def correction(self, word):
        self.words[word] = f"{word} corrected {next(self.numbers)}"
        return self.words[word]

    def add_a_photo(self):
        if len(self.photos()) < 9:
            path = PHOTOS / self.free_name()
            path.write_text(f"photo{next(self.numbers):03}")
            os.utime(path, (1, 1))  # All have the same size and time.

    def copy_a_photo(self):
        if len(self.photos()) < 9:
            word = self.random.choice(list(self.photos().values()))
            (PHOTOS / self.free_name()).write_text(word)
            self.copied.add(word)

    def delete_a_photo(self):
        if len(self.photos()) > 4 and (name := self.some(self.photos().items())):
            if self.seen.get(name) != self.photos()[name]:
                self.run_and_check()
            (PHOTOS / name).unlink()
            self.vacated.add(name)

    def rename_photos(self):
        """A swap, a longer cycle, or a renumbering onto a free name."""
        old = self.random.sample(list(self.photos()), self.random.randint(1, 4))
        new = [*old[1:], self.random.choice([old[0], self.free_name()])]
        if self.moves_output and not self.rename_in_output(dict(zip(old, new, strict=True))):
            return
        rename([PHOTOS / x for x in old], [PHOTOS / x for x in new])
        self.vacated |= set(old) - set(new)

    def correct_on_the_page(self):
        if word := self.some((word, word) for word in self.photos().values()):
            before, text = dict(self.words), self.correction(word)
            work = killable.correct, self.output, word, text
            self.kills += killable.killed_at(self.random.randint(1, 9), *work)
            if not (killable.SAVED.exists() and killable.SAVED.read_text() == text):
                self.words = before
            self.moves_output = False

    def run(self, moment=0, *flags):
        arguments = self.model, f"v{self.version}", *FLAGS[self.kind], *flags
        if moment:
            self.kills += killable.killed_at(moment, killable.caption, *arguments)
        else:
            killable.caption(lambda: None, *arguments)
        if killable.REFUSAL.exists():
            self.answer(killable.REFUSAL.read_text())

    def run_and_kill(self):
        restarts = self.random.random() < 0.3
        self.version += restarts
        self.run(self.random.randint(1, 16), *["--restart"] * restarts)
        self.moves_output = False

    def run_and_check(self):
        self.run()
        photos = self.seen = self.photos()
        found = captions(self.kind)
        for name, word in photos.items():
            if word in self.left_out:
                assert name not in found
            elif word in self.words:
                assert found[name] == self.words[word]
            else:
                assert found[name].startswith(f"{word} v")
        assert self.examples() == {
            x: self.words[y] for x, y in photos.items() if y in self.words.keys() - self.left_out
        }
        assert not [x for name in photos for x in (PHOTOS / name).parent.glob(".gatecap-*.tmp")]
        self.check_more()
        self.vacated, self.moves_output = set(), self.random.random() < 0.5

    def examples(self):
        try:
            examples = read_examples(Path(self.output), PHOTOS)
        except SetupError:
            return {}
        return {path.relative_to(PHOTOS).as_posix(): text for path, text in examples}

    def tell(self, steps):
        for _ in range(5):
            self.add_a_photo()
        self.run_and_check()
        self.open_a_copy()
        weights = {self.add_a_photo: 3, self.copy_a_photo: 1, self.delete_a_photo: 2}
        weights |= {self.rename_photos: 5, self.edit_the_output: 6, self.correct_on_the_page: 2}
        weights |= {self.open_a_copy: 1, self.save_the_copy: 1, self.delete_from_output: 1}
        weights |= {self.run_and_kill: 3, self.run_and_check: 3}
        for step in self.random.choices(list(weights), list(weights.values()), k=steps):
            step()
            print(step.__name__, self.photos(), self.shown())
        self.run_and_check()


class RowStory(Story):
    """Each row that a person edits also gets a cell of their own."""

    def __init__(self, kind, seed, model):
        super().__init__(kind, seed, model)
        self.output, self.donors = kind, {}

    def shown(self):
        return [(row["file_name"], row["text"]) for row in read_rows(self.kind)]

    def a_row(self, rows):
        return self.some((row, row["text"]) for row in rows)

    def edit_the_output(self):
        if row := self.a_row(rows := read_rows(self.kind)):
            word = row["text"].split()[0]
            row["text"] = self.correction(word)
            row["donor"] = self.donors[word] = f"donor of {word}"
            write_rows(self.kind, self.random.sample(rows, len(rows)))

    def delete_from_output(self):
        self.run_and_check()
        if row := self.a_row((rows := read_rows(self.kind))[-2:]):
            self.left_out.add(row["text"].split()[0])
            write_rows(self.kind, [other for other in rows if other is not row])

    def rename_in_output(self, names):
        rows = read_rows(self.kind)
        write_rows(
            self.kind, [x | {"file_name": names.get(x["file_name"], x["file_name"])} for x in rows]
        )
        return True

    def open_a_copy(self):
        self.run_and_check()
        self.copy = Path(self.kind).read_bytes()

    def save_the_copy(self):
        self.run_and_check()
        Path(self.kind).write_bytes(self.copy)
        for row in read_rows(self.kind):
            self.left_out.discard(word := row["text"].split()[0])
            if not row.get("donor"):
                self.donors.pop(word, None)
        if self.kind == "out.csv" and b"donor" not in self.copy:
            self.donors.clear()  # The user has saved the column away.
        self.run_and_check()

    def answer(self, refusal):
        pytest.fail(f"rows carry all that is needed, but: {refusal}")

    def check_more(self):
        rows = [row for row in read_rows(self.kind) if row.get("donor")]
        assert all(row["donor"].endswith(row["text"].split()[0]) for row in rows)
        counts = Counter(row["donor"] for row in rows)
        assert all(
            counts[x] == 1
            for word, x in self.donors.items()
            if word not in {*self.left_out, *self.copied}
        )
        assert set(counts.values()) <= {1}


class SidecarStory(Story):
    output = PHOTOS

    def sidecar(self, name):
        return (PHOTOS / name).with_suffix(".xmp" if self.kind == "xmp" else ".txt")

    def shown(self):
        sidecars = PHOTOS.glob(f"**/*{self.sidecar('a').suffix}")
        names = [x.relative_to(PHOTOS).with_suffix(".jpg").as_posix() for x in sidecars]
        return captions(self.kind, names=sorted(x for x in names if not x.startswith(".")))

    def edit_the_output(self):
        if name := self.some(self.shown().items()):
            edit(self.kind, name, self.correction(self.shown()[name].split()[0]))

    def delete_from_output(self):
        self.run_and_check()
        self.sidecar(self.random.choice(list(self.photos()))).unlink()

    def rename_in_output(self, names):
        if any(not self.sidecar(x).exists() for x in names) or any(
            self.sidecar(x).exists() for x in {*names.values()} - {*names}
        ):
            return False
        rename(list(map(self.sidecar, names)), list(map(self.sidecar, names.values())))
        return True

    def open_a_copy(self):
        self.run_and_check()
        self.copy = {word: self.sidecar(name).read_bytes() for name, word in self.photos().items()}

    def save_the_copy(self):
        self.run_and_check()
        for name, word in self.photos().items():
            if word in self.copy.keys() - self.copied:
                self.sidecar(name).write_bytes(self.copy[word])

    def answer(self, refusal):
        """Sidecars that were all edited and swapped cannot show whose they are. Do as told."""
        assert "Put each beside its photo" in refusal
        killable.REFUSAL.unlink()
        texts = {text.split()[0]: self.sidecar(x).read_bytes() for x, text in self.shown().items()}
        for name in self.shown():
            self.sidecar(name).unlink()
        for name, word in self.photos().items():
            if word in texts:
                self.sidecar(name).write_bytes(texts[word])
        self.run(0, "--from", "photos")
        self.run()

    def check_more(self):
        pass


def rename(old, new):
    spares = [path.rename(PHOTOS / f"spare{index}") for index, path in enumerate(old)]
    for spare, path in zip(spares, new, strict=True):
        spare.rename(path)


@pytest.mark.parametrize("seed", range(*map(int, os.environ.get("SEEDS", "1").split(","))))
@pytest.mark.parametrize("kind", ["out.csv", "out.jsonl", "sidecar", "xmp"])
def test_a_persons_words_stay_with_their_photo(kind, toy_bundle, tmp_path, monkeypatch, seed):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(LocalModel, "load", None)  # so that the stand-in is taken away again
    story = (RowStory if kind.startswith("out") else SidecarStory)(kind, seed, toy_bundle)
    story.tell(steps=50)
    assert story.kills
    assert story.words
