"""Recipes: TOML files that build on one another, and `--set` changes on top."""

import difflib
import tomllib
from collections.abc import Mapping, Sequence
from importlib import import_module
from importlib.resources import files
from pathlib import Path
from typing import Any

from pydantic import BaseModel, ValidationError
from pydantic.fields import FieldInfo

from gatecap.errors import SetupError
from gatecap_trainer.readers.text import read_text
from gatecap_trainer.recipes.schema import Recipe
from gatecap_trainer.registry import METHODS

FORMAT_VERSION = 2

Table = dict[str, Any]


def load_recipe(
    name_or_path: str, changes: Sequence[str] = (), version: int = FORMAT_VERSION
) -> Recipe:
    """`changes` are `KEY=VALUE`, with a dotted key and a TOML value.

    `version` is the format in which a built-in name is meant.
    """
    table = _named(name_or_path, Path(), version, ())
    for change in changes:
        table = _merge(table, _checked(_parse_change(change), _fields(), f"--set {change}"))
    return parse_recipe(table, f"the recipe {name_or_path}")


def parse_recipe(table: Table, source: str) -> Recipe:
    """As its method's class. Sections that only other methods have are left out."""
    method = str(table.get("method", Recipe().method))
    if method not in METHODS:
        raise SetupError(
            f'in {source}, there is no method "{method}". Choose from {", ".join(METHODS)}.'
        )
    schema = _schema(method)
    foreign = _fields().keys() - schema.model_fields.keys()
    try:
        recipe = schema.model_validate({key: table[key] for key in table if key not in foreign})
    except ValidationError as error:
        faults = "; ".join(
            f"{'.'.join(map(str, fault['loc']))} is {fault['input']!r}: {fault['msg'].lower()}"
            for fault in error.errors()
        )
        raise SetupError(f"in {source}, {faults}.") from error
    if fault := recipe.contradiction():
        raise SetupError(f"in {source}, {fault}.")
    return recipe


def _schema(method: str) -> type[Recipe]:
    schema: type[Recipe] = import_module(f"{METHODS[method]}.settings").RECIPE
    return schema


def _fields() -> dict[str, FieldInfo]:
    """Of all methods, since a recipe may extend one of another method."""
    return {key: x for method in METHODS for key, x in _schema(method).model_fields.items()}


def _built_in() -> dict[str, Path]:
    folders = [Path(__file__).parent, *(Path(str(files(x))) for x in METHODS.values())]
    return {path.stem: path for folder in folders for path in sorted(folder.glob("*.toml"))}


def _named(name: str, folder: Path, version: int, children: tuple[Path, ...]) -> Table:
    built_in = _built_in()
    if name.lower() == "default" and version < 2:  # as it was then, whatever it has become
        as_then = {"name": "default", "fitting": {"epochs": 5}}
        return _merge(_read(built_in["consensus"], children), as_then)
    if name.lower() in built_in:
        return _read(built_in[name.lower()], children)
    if (folder / name).is_file():
        return _read(folder / name, children)
    raise SetupError(
        f'there is no recipe "{name}".{_suggestion(name, list(built_in))} Give a TOML file, or '
        f"one of: {', '.join(built_in)}."
    )


def _read(path: Path, children: tuple[Path, ...]) -> Table:
    if path.resolve() in children:
        raise SetupError(f"the recipe {path} extends itself.")
    try:
        table = _plain_keys(tomllib.loads(read_text(path)), str(path))
    except tomllib.TOMLDecodeError as error:
        raise SetupError(f"{path} is not valid TOML: {error}.") from error
    version, parent = table.pop("format_version", 1), table.pop("extends", None)
    if not isinstance(version, int) or version > FORMAT_VERSION:
        raise SetupError(
            f"{path} is a recipe of format {version!r}, and this gatecap reads up to format "
            f"{FORMAT_VERSION}. Upgrade gatecap."
        )
    table = _checked(table, _fields(), str(path))
    if parent is None:
        return table
    return _merge(_named(str(parent), path.parent, version, (*children, path.resolve())), table)


def _parse_change(change: str) -> Table:
    key, equals, text = change.partition("=")
    if not equals:
        raise SetupError(f'--set takes KEY=VALUE, such as fitting.epochs=3, not "{change}".')
    try:
        value = tomllib.loads(f"value = {text}")["value"]
    except tomllib.TOMLDecodeError:  # the shell has taken the quotes off a string
        value = text.strip()
    *sections, last = key.split(".")
    table: Table = {last: value}
    for section in reversed(sections):
        table = {section: table}
    return _plain_keys(table, f"--set {change}")


def _plain_keys(table: Mapping[str, Any], source: str) -> Table:
    plain: Table = {}
    for written, value in table.items():
        if (key := written.strip().lower().replace("-", "_")) in plain:
            raise SetupError(f'{source} sets "{key}" twice.')
        plain[key] = _plain_keys(value, source) if isinstance(value, dict) else value
    return plain


def _checked(table: Table, fields: Mapping[str, FieldInfo], source: str, prefix: str = "") -> Table:
    for key, value in table.items():
        if key not in fields:
            # The key may be misspelt, or spelt well and in the wrong section.
            known = [*_dotted_keys(_fields()), "extends", "format_version"]
            moved = [name for name in known if name.endswith(f".{key}")]
            hint = f' Did you mean "{moved[0]}"?' if moved else _suggestion(prefix + key, known)
            raise SetupError(f'{source}: there is no setting "{prefix}{key}".{hint}')
        default = fields[key].default
        if isinstance(default, BaseModel):
            if not isinstance(value, dict):
                inner = next(iter(type(default).model_fields))
                raise SetupError(
                    f'{source}: "{prefix}{key}" is a section. Set one of its keys, '
                    f'such as "{prefix}{key}.{inner}".'
                )
            table[key] = _checked(value, type(default).model_fields, source, f"{prefix}{key}.")
    return table


def _dotted_keys(fields: Mapping[str, FieldInfo]) -> list[str]:
    keys = list(fields)
    for key, field in fields.items():
        if isinstance(field.default, BaseModel):
            keys += [f"{key}.{inner}" for inner in _dotted_keys(type(field.default).model_fields)]
    return keys


def _suggestion(wrong: str, known: list[str]) -> str:
    close = difflib.get_close_matches(wrong, known, n=1)
    return f' Did you mean "{close[0]}"?' if close else ""


def _merge(base: Table, changes: Table) -> Table:
    merged = dict(base)
    for key, value in changes.items():
        are_sections = isinstance(base.get(key), dict) and isinstance(value, dict)
        merged[key] = _merge(base[key], value) if are_sections else value
    return merged
