"""Recipes of formats 1 and 2, which may name a retired method, recipe or setting."""

import logging
from pathlib import Path
from typing import Any

from gatecap.errors import SetupError

log = logging.getLogger(__name__)

RETIRED_METHODS = ("consensus", "naming")
# What their runs hold beside the model, which --overwrite removes.
RUN_FILES = (
    *(f"{x}.safetensors" for x in ("examples", "name-examples", "imitation", "self-critical")),
    "photo_statistics.json",
    "sentences.txt",
)

_RETIRED_SECTIONS = (
    *("consensus", "memory", "simulation", "agreement", "self_critical", "names", "regions"),
    *("reranking", "slot", "trust", "presence", "score", "salience", "evidence"),
    *("object_confidence", "word_confidence", "caption_confidence"),
)
_RETIRED_KEYS = ("fitting.typical_drop", "tagging.sentences_weight", "tagging.few_sentences")
# Where the built-in recipes of format 2 differed from omitted keys, in settings that still exist.
_AS_THEN: dict[str, dict[str, Any]] = {
    "consensus": {"name": "consensus", "fitting.epochs": 2},
    "default": {
        "text.tokenizer": "auto",
        "text.min_words": 1,
        "text.drop_non_descriptions": True,
        "text.english": "auto",
        "text.own_objects": "strict",
        "detector.veto": 0.0,
    },
    "shipped": {
        "text.min_words": 4,
        "text.min_count": 5,
        "text.drop_non_descriptions": True,
        "text.own_objects": False,
        "detector.veto": 0.0,
        "photos.most": 1000,
        "fitting.epochs": 2,
    },
}


def is_retired(key: str) -> bool:
    return key in _RETIRED_KEYS or key.partition(".")[0] in _RETIRED_SECTIONS


def successor(name: str) -> str:
    """The built-in recipe that has taken this one's place, or itself."""
    if name != "consensus":
        return name
    log.warning('Warning: the recipe "%s" is retired, so "default" is used.', name)
    return "default"


def drop_retired_method(settings: dict[str, Any], source: str) -> None:
    """Leave the recipe with no method, so that it builds on the default one."""
    if (method := settings.get("method", "consensus")) in RETIRED_METHODS:
        fault = "names" if settings.pop("method", None) else "names no method, and so meant"
        log.warning(
            'Warning: %s %s the method "%s", which is retired. It now builds on "default".',
            *(source, fault, method),
        )


def inherited(parent: str, version: int, own: dict[str, Any], path: Path) -> dict[str, Any] | None:
    """What an older recipe takes from `parent`, where that is not today's recipe of the name."""
    if (parent := parent.lower()) not in _AS_THEN:
        return None
    if own.get("method") == "objects":  # that method lives on, and so do its recipes' values
        return {"name": "default"} | (
            {} if (parent, version) == ("default", 1) else _AS_THEN[parent]
        )
    log.warning(
        'Warning: %s is of format %d, whose "%s" was a retired method. It now trains the method '
        '"planning". To silence this, give it format_version = 3.',
        *(path, version, parent),
    )
    return None


def check_resumable(folder: Path, method: str, is_finished: bool) -> None:
    if method in RETIRED_METHODS:
        keep = "`gatecap export` still takes it" if is_finished else "Finish it with gatecap 0.1"
        raise SetupError(
            f'{folder} is a run of the retired method "{method}". {keep}. To train with today\'s '
            "method, give `gatecap train` another --output, or --overwrite."
        )
