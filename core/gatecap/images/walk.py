"""The one folder walk, for captioning and for training."""

import os
import stat
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import NamedTuple

from gatecap.files import STATE_FOLDER, absolute, cause_of
from gatecap.images import names
from gatecap.images.formats import HEADER_SIZE, RAW_SUFFIXES, SUFFIXES, TWIN_SUFFIXES, detect

_CACHE_TAG = "CACHEDIR.TAG"
_EXAMPLES_SHOWN, _EXAMPLES_KEPT = 4, 200


class Found(NamedTuple):
    path: Path
    problem: str | None = None  # for a folder that cannot be listed


class Walk:
    """Finds each photo once, however many ways lead to it, and counts what it passes over.

    `is_new` says whether it is asked about a key for the first time. The default keeps the keys
    in memory.
    """

    def __init__(
        self, exclude: Iterable[str] = (), is_new: Callable[[str], bool] | None = None
    ) -> None:
        self._exclusion = names.Exclusion(exclude)
        self._is_new = is_new or _new_in_memory()
        self._reasons: Counter[str] = Counter()
        self._examples: defaultdict[str, Counter[str]] = defaultdict(Counter)

    @property
    def passed_over(self) -> Counter[str]:
        """How many files were passed over for each reason, such as {"videos (.mov, .mp4)": 12}."""
        return Counter({self._described(reason): n for reason, n in self._reasons.items()})

    def photos(self, path: Path) -> Iterator[Found]:
        """The photos under a folder, or a file itself. Only `exclude` overrules the user's path."""
        if STATE_FOLDER in path.parts or self._excludes(path):
            return
        if is_folder(path):
            yield from self._under(path)
        elif self._first_visit(_real(path.parent) / path.name):
            yield Found(path)

    def _under(self, root: Path) -> Iterator[Found]:
        """A folder's own photos and then its sub-folders', in order of name."""
        real_root, waiting = _real(root), [root]
        while waiting:
            folder = waiting.pop()
            real = _real(folder)
            if not self._first_visit(real):
                continue
            try:
                files, folders = self._list(folder)
            except OSError as error:
                yield Found(folder, f"the folder cannot be read: {cause_of(error, folder)}")
                continue
            twins = {_stem(name) for name in files if _suffix(name) in TWIN_SUFFIXES}
            for name in files:
                if reason := _why_not_a_photo(folder / name, twins):
                    self._pass_over(reason, _suffix(name) or "no suffix")
                elif self._first_visit(real / name):
                    yield Found(folder / name)
            for name in reversed(folders):
                if reason := _why_not_entered(folder / name):
                    self._pass_over(reason, name)
                elif not _loops(folder / name, real, real_root):
                    waiting.append(folder / name)

    def _list(self, folder: Path) -> tuple[list[str], list[str]]:
        files: list[str] = []
        folders: list[str] = []
        with os.scandir(folder) as entries:
            for entry in entries:
                if entry.name == STATE_FOLDER or self._excludes(folder / entry.name):
                    continue
                if is_folder(entry):
                    folders.append(entry.name)
                elif _is_hidden(entry):
                    self._pass_over(names.why_hidden(entry.name))
                else:
                    files.append(entry.name)
        return sorted(files), sorted(folders)

    def _first_visit(self, real: Path) -> bool:
        return self._is_new(os.path.normcase(real))

    def _excludes(self, path: Path) -> bool:
        if glob := self._exclusion.matching(path):
            self._pass_over("excluded", glob)
        return glob is not None

    def _pass_over(self, reason: str, example: str | None = None) -> None:
        self._reasons[reason] += 1
        examples = self._examples[reason]
        if example and (example in examples or len(examples) < _EXAMPLES_KEPT):
            examples[example] += 1

    def _described(self, reason: str) -> str:
        examples = self._examples[reason]
        shown = sorted(examples, key=lambda example: (-examples[example], example))
        shown[_EXAMPLES_SHOWN:] = ["..."] if len(shown) > _EXAMPLES_SHOWN else []
        return f"{reason} ({', '.join(shown)})" if shown else reason


def describe(passed_over: Counter[str]) -> str:
    """The end of a message that says that no photo was found."""
    kinds = "; ".join(f"{reason}: {count:,}" for reason, count in passed_over.most_common())
    return f". Passed over: {kinds}" if kinds else ""


def is_folder(entry: Path | os.DirEntry[str]) -> bool:
    try:
        return entry.is_dir()
    except OSError:
        return False


def holds_image(path: Path) -> bool:
    try:
        if not stat.S_ISREG(path.stat().st_mode):
            return False
        with path.open("rb") as file:
            return detect(file.read(HEADER_SIZE)) is not None
    except OSError:
        return False


def _new_in_memory() -> Callable[[str], bool]:
    seen: Counter[str] = Counter()

    def is_new(key: str) -> bool:
        seen[key] += 1
        return seen[key] == 1

    return is_new


def _why_not_a_photo(path: Path, twins: set[str]) -> str | None:
    """A file named as a photo is tried whatever it holds, so that a broken one is reported."""
    suffix = _suffix(path.name)
    if suffix in RAW_SUFFIXES and _stem(path.name) in twins:
        return "camera raw with a JPEG or HEIC twin"
    if suffix in SUFFIXES:
        return None
    return names.kind_of_file(path.name) or (None if holds_image(path) else "not an image")


def _why_not_entered(folder: Path) -> str | None:
    if kind := names.kind_of_folder(folder.name):
        return kind
    if _is_hidden(folder):
        return "hidden folders"
    return names.PROGRAMS_FOLDERS if os.path.lexists(folder / _CACHE_TAG) else None


def _is_hidden(entry: Path | os.DirEntry[str]) -> bool:
    """Whether it is hidden by its name, or by the flag that Windows and macOS also have."""
    if entry.name.startswith("."):
        return True
    try:
        status = entry.stat(follow_symlinks=False)
    except OSError:
        return False
    on_windows = getattr(status, "st_file_attributes", 0) & stat.FILE_ATTRIBUTE_HIDDEN
    return bool(on_windows or getattr(status, "st_flags", 0) & stat.UF_HIDDEN)


def _real(path: Path) -> Path:
    """The path with links and Windows junctions followed."""
    try:
        return Path(os.path.realpath(path))
    except (OSError, ValueError):  # A drive that cannot say, or a NUL in a listed path.
        return absolute(path)


def _loops(folder: Path, real_parent: Path, real_root: Path) -> bool:
    """Whether this is a link back up, or to a folder that will be met under its own name."""
    target = _real(folder)
    if target == real_parent / folder.name:
        return False
    if real_parent.is_relative_to(target) or real_root.is_relative_to(target):
        return True
    way = [step for step in (target, *target.parents) if real_root in step.parents]
    return bool(way) and not any(map(_why_not_entered, way))


def _suffix(name: str) -> str:
    return Path(name).suffix.lower()


def _stem(name: str) -> str:
    return names.folded(Path(name).stem)
