"""A file of captions to score, matched to its references."""

import logging
import math
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

from gatecap.errors import SetupError
from gatecap_trainer.evaluation.references import References
from gatecap_trainer.readers.by_photo import photo_records
from gatecap_trainer.readers.fields import field, quoted
from gatecap_trainer.readers.formats import parse_json
from gatecap_trainer.readers.labels import read_labels
from gatecap_trainer.readers.photo_index import Photo
from gatecap_trainer.readers.text import read_text, tidy

logger = logging.getLogger(__name__)


class ScoredWord(NamedTuple):
    word: str
    is_object: bool
    confidence: float | None


@dataclass(frozen=True)
class Result:
    """One photo's caption. COCO results have only the first three fields."""

    photo: Photo
    text: str
    references: list[str]
    gates: tuple[tuple[str, float], ...] = ()
    objects: tuple[str, ...] | None = None
    familiarity: float | None = None
    words: tuple[ScoredWord, ...] = ()
    confidence: float | None = None


# By the photo's entry in the references, sorted by name, so that files can be compared.
Results = dict[Photo, Result]


def read_results(path: Path, references: References) -> Results:
    """COCO results or gatecap's records. Photos that failed or have no references are left out."""
    document = parse_json(path, read_text(path)).value
    if isinstance(document, dict) and field(document, "annotations") is not None:
        raise SetupError(f"{path} is an annotations file. Pass the results first, as RESULTS.")
    results: Results = {}
    failed, unmatched = [], []
    for photo, record in photo_records(path, document):
        if record.get("error"):
            failed.append(str(photo))
        elif (entry := references.index.find(photo)) is None:
            unmatched.append(str(photo))
        elif entry in results:
            raise SetupError(
                f'{path} has two captions for "{entry}": those of '
                f'"{results[entry].photo}" and "{photo}". Keep one for each photo.'
            )
        else:
            results[entry] = _result(path, photo, record, references.index.values[entry])

    source, kind = references.index.source, references.kind
    if not results and unmatched:
        raise SetupError(
            f"no photo of {path} ({quoted(unmatched, 2)}) is in {source} "
            f"({quoted(map(str, references.index.values), 2)}). Pass these photos' {kind}."
        )
    if not results:
        raise SetupError(f"{path} holds no captions. Pass the output of `gatecap caption`.")
    _note(f"{path}: left out for an error in place of a caption", failed)
    _note(f"{path}: left out for having no {kind}", unmatched)
    uncaptioned = [str(entry) for entry in references.index.values if entry not in results]
    _note(f"{source}: left out for having no caption in {path}", uncaptioned)
    return {entry: results[entry] for entry in sorted(results, key=_name_order)}


def common_photos(files: Mapping[str, Results]) -> list[Photo]:
    """The photos that every file has, since only those can be compared."""
    first, *others = files.values()
    common = [photo for photo in first if all(photo in other for other in others)]
    if not common:
        raise SetupError(f"{quoted(files)} have no photo in common. Caption the same photos.")
    if any(len(results) > len(common) for results in files.values()):
        logger.warning("Comparing on the %d photos that all the results have.", len(common))
    return common


class PhotoTags:
    """A labels file's tags, for those photos of the results that it lists."""

    def __init__(self, path: Path, results: Results) -> None:
        file = read_labels(path)
        if file.tags is None:
            raise SetupError(f"{path} is a plain list of labels. Pass tags for each photo.")
        self.labels = file.labels
        self.by_photo: dict[Photo, tuple[str, ...]] = {}
        for entry, result in results.items():
            if found := file.tags.find(entry) or file.tags.find(result.photo):
                self.by_photo[entry] = file.tags.values[found]
        untagged = [str(entry) for entry in results if entry not in self.by_photo]
        if not self.by_photo:
            raise SetupError(
                f"{path} lists none of the photos ({quoted(untagged, 2)}). Pass their tags."
            )
        _note(f"{path}: left out of the object measures for having no tags", untagged)


def _name_order(photo: Photo) -> tuple[str, int, str]:
    return photo.name or "", len(photo.image_id or ""), photo.image_id or ""


def _note(what: str, photos: list[str]) -> None:
    if photos:
        noun = "photo" if len(photos) == 1 else "photos"
        logger.warning("%s: %d %s (%s).", what, len(photos), noun, quoted(photos, 2))


def _result(path: Path, photo: Photo, record: Mapping[str, Any], references: list[str]) -> Result:
    text = field(record, "caption", "text")
    if not isinstance(text, str):
        raise SetupError(f'{path}, photo "{photo}": no "caption" or "text" string. Add one.')
    words, objects, familiarity = (field(record, n) for n in ("words", "objects", "familiarity"))
    try:
        gates = [(field(word, "word"), field(word, "gate")) for word in words or ()]
        return Result(
            photo,
            tidy(text),
            references,
            tuple((str(word), _finite(gate)) for word, gate in gates if gate is not None),
            None if objects is None else tuple(field(o, "label").strip() for o in objects),
            None if familiarity is None else _finite(familiarity),
            tuple(
                ScoredWord(str(field(x, "word")), bool(field(x, "is_object")), _confidence(x))
                for x in words or ()
            ),
            _confidence(record),
        )
    except (TypeError, ValueError, AttributeError) as error:
        raise SetupError(
            f'{path}, photo "{photo}": "words", "objects", "familiarity" or "confidence" is not as '
            f"`gatecap caption --format jsonl` writes it ({error}). Correct or remove the field."
        ) from error


def _confidence(record: Mapping[str, Any]) -> float | None:
    if (value := field(record, "confidence")) is None:
        return None
    if not 0 <= (number := float(value)) <= 1:
        raise ValueError(f"a confidence of {value} is not from 0 to 1")
    return number


def _finite(value: Any) -> float:
    if not math.isfinite(number := float(value)):
        raise ValueError(f"{value} is not a finite number")
    return number
