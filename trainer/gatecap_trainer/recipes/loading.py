"""Recipes: TOML files that build on one another, and `--set` changes on top."""

import difflib
import logging
import tomllib
from collections.abc import Collection, Iterator, Mapping, Sequence
from importlib import import_module
from pathlib import Path
from typing import Any

from pydantic import BaseModel, ValidationError

from gatecap.errors import SetupError
from gatecap_trainer.older import recipes as older
from gatecap_trainer.readers.text import read_text
from gatecap_trainer.recipes.schema import Recipe

log = logging.getLogger(__name__)

FORMAT_VERSION = 3
# Each method's package has `settings.RECIPE`, the class of its recipes, and `method.METHOD`, which
# trains. They are imported late, since torch takes seconds that a misspelt key should not wait for.
METHODS = {"planning": "gatecap_trainer.captioner", "objects": "gatecap_trainer.papers.honda"}

Settings = dict[str, Any]  # by dotted key


def load_recipe(name_or_path: str, changes: Sequence[str] = ()) -> Recipe:
    """`changes` are `KEY=VALUE`, with a dotted key and a TOML value."""
    source, settings = f"the recipe {name_or_path}", _named(name_or_path, Path(), ())
    for change in changes:
        settings |= _checked(_parse_change(change), f"--set {change}")
    older.drop_retired_method(settings, source)
    if "method" not in settings:
        settings = _named("default", Path(), ()) | settings
    recipe = _validated(settings, source)
    used = flatten(recipe.model_dump())
    for key in (key for key in settings if key not in used):
        log.warning(
            'Warning: in %s, %s does not apply to the method "%s", and is left out.',
            *(source, key, recipe.method),
        )
    return recipe


def parse_recipe(table: Mapping[str, Any], source: str) -> Recipe:
    """The recipe that a run or bundle stores, less any settings that its method has lost."""
    return _validated(flatten(table), source)


def flatten(table: Mapping[str, Any]) -> Settings:
    return dict(_leaves(table))


def schema_of(method: str) -> type[Recipe]:
    if method in older.RETIRED_METHODS:
        return Recipe
    schema: type[Recipe] = import_module(f"{METHODS[method]}.settings").RECIPE
    return schema


def _validated(settings: Settings, source: str) -> Recipe:
    method = str(settings["method"])
    if method not in (*METHODS, *older.RETIRED_METHODS):
        raise SetupError(
            f'in {source}, there is no method "{method}". Choose from {", ".join(METHODS)}.'
        )
    schema = schema_of(method)
    try:
        recipe = schema.model_validate(_filled(schema(), settings))
    except ValidationError as error:
        faults = "; ".join(
            f"{'.'.join(map(str, fault['loc']))} is {fault['input']!r}: {fault['msg'].lower()}"
            for fault in error.errors()
        )
        raise SetupError(f"in {source}, {faults}.") from error
    if fault := recipe.contradiction():
        raise SetupError(f"in {source}, {fault}.")
    return recipe


def _filled(defaults: BaseModel, settings: Settings, prefix: str = "") -> dict[str, Any]:
    """The sections of `defaults` as nested tables, with any values that `settings` gives."""
    return {
        key: _filled(value, settings, f"{prefix}{key}.")
        if isinstance(value, BaseModel)
        else settings.get(prefix + key, value)
        for key, value in defaults
    }


def _named(name: str, folder: Path, children: tuple[Path, ...]) -> Settings:
    built_in = {path.stem: path for path in sorted(Path(__file__).parent.glob("*.toml"))}
    if path := built_in.get(older.successor(name.lower())):
        return _read(path, children)
    if (folder / name).is_file():
        return _read(folder / name, children)
    raise SetupError(
        f'there is no recipe "{name}".{_suggestion(name, built_in)} Give a TOML file, or '
        f"one of: {', '.join(built_in)}."
    )


def _read(path: Path, children: tuple[Path, ...]) -> Settings:
    if path.resolve() in children:
        raise SetupError(f"the recipe {path} extends itself.")
    try:
        settings = _plain_keys(tomllib.loads(read_text(path)), str(path))
    except tomllib.TOMLDecodeError as error:
        raise SetupError(f"{path} is not valid TOML: {error}.") from error
    version, parent = settings.pop("format_version", 1), settings.pop("extends", None)
    if not isinstance(version, int) or version > FORMAT_VERSION:
        raise SetupError(
            f"{path} is a recipe of format {version!r}, and this gatecap reads up to format "
            f"{FORMAT_VERSION}. Upgrade gatecap."
        )
    settings = _checked(settings, str(path))
    if parent is None:
        return settings
    if version < FORMAT_VERSION and (then := older.inherited(str(parent), version, settings, path)):
        return then | settings
    return _named(str(parent), path.parent, (*children, path.resolve())) | settings


def _parse_change(change: str) -> Settings:
    key, equals, text = change.partition("=")
    if not equals:
        raise SetupError(f'--set takes KEY=VALUE, such as fitting.epochs=3, not "{change}".')
    try:
        value = tomllib.loads(f"value = {text}")["value"]
    except tomllib.TOMLDecodeError:  # the shell has taken the quotes off a string
        value = text.strip()
    return _plain_keys({key: value}, f"--set {change}")


def _leaves(table: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    for key, value in table.items():
        if isinstance(value, dict):
            yield from _leaves(value, f"{prefix}{key}.")
        else:
            yield prefix + key, value


def _plain_keys(table: Mapping[str, Any], source: str) -> Settings:
    plain: Settings = {}
    for written, value in _leaves(table):
        key = ".".join(part.strip() for part in written.lower().replace("-", "_").split("."))
        if key in plain:
            raise SetupError(f'{source} sets "{key}" twice.')
        plain[key] = value
    return plain


def _checked(settings: Settings, source: str) -> Settings:
    """Each key must be one that some method has, or had."""
    known = [key for method in METHODS for key in flatten(schema_of(method)().model_dump())]
    for key in settings:
        if key in known or older.is_retired(key):
            continue
        if inner := [name for name in known if name.startswith(f"{key}.")]:
            raise SetupError(
                f'{source}: "{key}" is a section. Set one of its keys, such as "{inner[0]}".'
            )
        # The key may be misspelt, or spelt well and in the wrong section.
        moved = [name for name in known if name.endswith(f".{key.rpartition('.')[2]}")]
        hint = _suggestion(key, moved or [*known, "extends", "format_version"], 0 if moved else 0.6)
        raise SetupError(f'{source}: there is no setting "{key}".{hint}')
    return settings


def _suggestion(wrong: str, known: Collection[str], cutoff: float = 0.6) -> str:
    close = difflib.get_close_matches(wrong, known, n=1, cutoff=cutoff)
    return f' Did you mean "{close[0]}"?' if close else ""
