"""The photos that the planner is calibrated on, with what is known of each.

`labels.jsonl` grades the words and links that a model proposed for them. It is model-labelled.
"""

import json
import random
from collections.abc import Callable, Iterator
from dataclasses import replace
from pathlib import Path

from gatecap.arrays import Pixels
from gatecap.bundle.manifest import Preprocessing
from gatecap.decoding.phrases import COUNTS, PLURAL
from gatecap.errors import SetupError
from gatecap.images import LOCAL_LIMITS, read_pixels
from gatecap.text.labels import LabelTable
from gatecap.text.vocabulary import split_words
from gatecap_trainer.captioner import decoys
from gatecap_trainer.captioner.concepts import Concepts, Parse
from gatecap_trainer.captioner.settings import Calibration
from gatecap_trainer.captioner.verdicts import FALSE, GRADES, SUBJECT, TELLING, Verdicts, graded
from gatecap_trainer.evaluation.references import read_references
from gatecap_trainer.evaluation.subjects import read_subjects

LABELS = "labels.jsonl"
_DECOY_WORDS = (
    "pizza banana dog cat car apple horse guitar coffee cake tiger bicycle boat train hamburger "
    "lemon shark eagle rose piano camera rabbit cheese tractor owl lion bread tomato airplane wolf"
)


def read_labelled(
    settings: Calibration,
    concepts: Concepts,
    parse: Callable[[str], Parse],
    preprocessing: Preprocessing,
) -> Iterator[tuple[Pixels, Verdicts]]:
    """A file of references is about the photos beside it; `x.tsv` is about the folder `x`."""
    folder, rng = Path(settings.folder), random.Random(0)
    labels = folder / LABELS if (folder / LABELS).is_file() else Path(__file__).with_name(LABELS)
    rows = [json.loads(line) for line in labels.read_text("utf-8").splitlines()]
    if missing := [x["photo"] for x in rows if not (folder / x["photo"]).is_file()]:
        raise SetupError(f"calibration.folder has no {missing[0]}, which {labels} names.")
    references = {Path(x).parent: read_references(folder / x) for x in settings.references}
    subjects = {Path(x).with_suffix(""): read_subjects(folder / x) for x in settings.subjects}
    names = LabelTable(name.label for name in concepts.names)
    words = [word for word in _DECOY_WORDS.split() if word in concepts.texts]

    def verdicts_of(row: dict[str, str]) -> Verdicts:
        path = Path(row["photo"])
        grades = [(x, at) for at, grade in enumerate(GRADES) for x in row.get(grade, ())]
        verdicts = graded(concepts, grades)
        for parent in path.parents:
            if parent in references:
                verdicts.references = list(
                    map(parse, references[parent].for_photo(path.name) or ())
                )
            if parent in subjects and (own := subjects[parent].for_photo(path.name)):
                forms = [*map(split_words, own), split_words(own[0])[-1:]]
                known = [x for form in forms if (x := names.find(form)) is not None]
                verdicts.subjects = dict.fromkeys(known[:1], 1.0)
        return verdicts

    # By name, so that labelling more photos leaves the decoys as they were.
    shuffled = sorted(rows, key=lambda row: random.Random(row["photo"]).random())
    stamped = shuffled[: settings.stamped]
    lone = [x for x in shuffled if _lone_subjects(verdicts_of(x))][: settings.tiled]
    for row in rows:
        pixels = read_pixels(folder / row["photo"], preprocessing, LOCAL_LIMITS)
        links = {x: key == "linked" for key in ("linked", "mislinked") for x in row.get(key, ())}
        yield pixels, replace(verdicts_of(row), links=links)
        if row in lone:
            count = 2 + lone.index(row) % len(COUNTS)
            yield decoys.tiled(pixels, count), _counted(verdicts_of(row), count)
        if row in stamped:
            own_rng, verdicts = random.Random(row["photo"]), verdicts_of(row)
            word = own_rng.choice(words)
            if not verdicts.may_hold(concept := concepts.texts.index(word)):
                verdicts.grades[concept] = FALSE
                yield decoys.stamped(pixels, word, own_rng), verdicts
    unseen = [
        (text, FALSE)
        for text, root in zip(concepts.texts, concepts.roots, strict=True)
        if root not in ("picture", "setting", "part")
    ]
    for kind in (list(decoys.PAGES) * settings.pages)[: settings.pages]:
        pixels = decoys.page(kind, rng.sample(words, 4), preprocessing.size, rng)
        yield pixels, graded(concepts, [*unseen, (kind, SUBJECT)])


def _lone_subjects(verdicts: Verdicts) -> list[int]:
    subjects = (x for x, grade in verdicts.grades.items() if grade == SUBJECT)
    return [x for x in subjects if verdicts.look_grades.get((x, PLURAL)) == FALSE]


def _counted(lone: Verdicts, count: int) -> Verdicts:
    """Of a picture that has this many copies of a photo."""
    subjects = _lone_subjects(lone)
    numbers = {(x, look): TELLING for x in subjects for look in (PLURAL, COUNTS[count - 2])}
    return Verdicts(lone.concepts, dict.fromkeys(subjects, SUBJECT), numbers)
