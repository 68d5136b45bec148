"""A run: the folder that training fills, resumes from, and hands to export."""

import json
import shutil
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

from filelock import FileLock, Timeout

from gatecap.bundle.manifest import Manifest
from gatecap.errors import SetupError
from gatecap.files import write_text
from gatecap_trainer.older import recipes as older
from gatecap_trainer.recipes import loading
from gatecap_trainer.recipes.schema import Recipe

FORMAT_VERSION = 3
RECORD, MODEL, WEIGHTS, DROPPED = "run.json", "model.json", "weights.safetensors", "dropped.csv"
_LOCK = ".lock"


@dataclass(frozen=True)
class Run:
    """A finished run."""

    folder: Path
    recipe: Recipe
    manifest: Manifest  # of the bundle to be, without its graphs

    @classmethod
    def open(cls, folder: Path) -> Self:
        if not (folder / RECORD).is_file():
            cause = f"it has no {RECORD}" if folder.is_dir() else "there is no such folder"
            raise SetupError(f"{folder} is not a run: {cause}. `gatecap train` writes one.")
        recipe = loading.parse_recipe(_read_record(folder)["recipe"], str(folder / RECORD))
        if not is_finished(folder):
            older.check_resumable(folder, recipe.method, is_finished=False)
            raise SetupError(f"{folder} has not finished. Run the same `gatecap train` again.")
        return cls(folder, recipe, Manifest.read(folder / MODEL))


def is_finished(folder: Path) -> bool:
    """The model's description is the last file that training writes."""
    return (folder / MODEL).is_file()


def check_usable(folder: Path, overwrite: bool = False) -> None:
    """Training writes only into a new folder, an empty one, or a run."""
    if (folder / RECORD).is_file():
        if not overwrite:
            method = _read_record(folder)["recipe"]["method"]
            older.check_resumable(folder, method, is_finished(folder))
    elif folder.exists():
        if not folder.is_dir():
            raise SetupError(f"{folder} is a file. --output takes a folder.")
        if any(x.name != _LOCK and not x.name.startswith(".gatecap-") for x in folder.iterdir()):
            raise SetupError(f"{folder} holds other files and is not a run. Choose a new folder.")


@contextmanager
def claim(
    folder: Path,
    recipe: Recipe,
    inputs: Mapping[str, str | None],
    overwrite: bool = False,
    work_files: Iterable[str] = (),
) -> Iterator[None]:
    """Hold the folder for this recipe and these inputs, given as digests.

    Overwriting removes the `work_files` by name, since users keep copies beside them.
    """
    check_usable(folder, overwrite)
    try:
        folder.mkdir(parents=True, exist_ok=True)
        lock = FileLock(folder / _LOCK).acquire(timeout=0)
    except Timeout:
        raise SetupError(f"another process is training into {folder}.") from None
    except OSError as error:
        raise SetupError(f"cannot write to {folder}: {error.strerror}.") from error
    with lock:
        for draft in folder.glob(".gatecap-*.tmp"):  # left by a kill
            draft.unlink()
        if (folder / RECORD).is_file() and overwrite:
            _clear(folder, work_files)
        if (folder / RECORD).is_file() and not overwrite:
            _check_same(folder, recipe, inputs)
        else:
            record = {"recipe": recipe.model_dump(), "inputs": inputs}
            content = json.dumps({"format_version": FORMAT_VERSION} | record, indent=1)
            write_text(folder / RECORD, content + "\n")
        yield


def _clear(folder: Path, work_files: Iterable[str]) -> None:
    """Remove what training wrote, and leave whatever else was put here."""
    for name in (MODEL, WEIGHTS, DROPPED, *older.RUN_FILES):
        (folder / name).unlink(missing_ok=True)
    for name in work_files:
        (folder / f"{name}.safetensors").unlink(missing_ok=True)
    shutil.rmtree(folder / "curves", ignore_errors=True)


def _check_same(folder: Path, recipe: Recipe, inputs: Mapping[str, str | None]) -> None:
    record = _read_record(folder)
    before = loading.flatten(
        loading.parse_recipe(record["recipe"], str(folder / RECORD)).model_dump()
    )
    changes = [f"other {name}" for name in inputs if inputs[name] != record["inputs"].get(name)]
    changes += [
        f"{key} = {before[key]!r}"
        for key, value in loading.flatten(recipe.model_dump()).items()
        if before.get(key, value) != value
    ]
    if changes:
        raise SetupError(
            f"{folder} is a run with {', '.join(changes[:4])}. Choose another --output, or pass "
            "--overwrite to start it afresh."
        )


def _read_record(folder: Path) -> dict[str, Any]:
    try:
        record: dict[str, Any] = json.loads((folder / RECORD).read_bytes())
        version = int(record["format_version"])
    except (OSError, ValueError, KeyError, TypeError) as error:
        raise SetupError(f"cannot read {folder / RECORD}: {error}.") from error
    if version > FORMAT_VERSION:
        raise SetupError(
            f"{folder} is a run of format {version}, and this gatecap reads up to format "
            f"{FORMAT_VERSION}. Upgrade gatecap."
        )
    return record
