"""Recipes: TOML files that build on one another, and `--set` changes on top."""

import difflib
import tomllib
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from pydantic import BaseModel, ValidationError

from gatecap.errors import SetupError
from gatecap_trainer.readers.text import read_text
from gatecap_trainer.recipes.schema import Recipe

FORMAT_VERSION = 1
_BUILT_IN = {path.stem: path for path in sorted(Path(__file__).parent.glob("*.toml"))}

Table = dict[str, Any]


def load_recipe(name_or_path: str, changes: Sequence[str] = ()) -> Recipe:
    """`changes` are `KEY=VALUE`, with a dotted key and a TOML value."""
    table = _read(_locate(name_or_path, Path()), ())
    for change in changes:
        table = _merge(table, _checked(_parse_change(change), Recipe, f"--set {change}"))
    try:
        recipe = Recipe.model_validate(table)
    except ValidationError as error:
        faults = "; ".join(
            f"{'.'.join(map(str, fault['loc']))} is {fault['input']!r}: {fault['msg'].lower()}"
            for fault in error.errors()
        )
        raise SetupError(f"in the recipe {name_or_path}, {faults}.") from error
    if fault := _contradiction(recipe):
        raise SetupError(f"in the recipe {name_or_path}, {fault}.")
    return recipe


def _contradiction(recipe: Recipe) -> str | None:
    decoder = recipe.decoder
    if recipe.text.min_words > recipe.text.max_words:
        return "text.min_words is more than text.max_words"
    if decoder.embedding_width not in (0, decoder.width) and (
        decoder.tied or decoder.entry == "input"
    ):
        return 'decoder.tied and decoder.entry = "input" need decoder.embedding_width = 0'
    if recipe.method == "objects":
        return None
    if recipe.encoder.is_timm or recipe.detector.kind != "tagger":
        return 'method "consensus" needs a SigLIP encoder and detector.kind = "tagger"'
    if decoder.sees == "labels" or recipe.adversarial.steps:
        return 'decoder.sees = "labels" and adversarial.steps need method = "objects"'
    return None


def _locate(name: str, folder: Path) -> Path:
    if name.lower() in _BUILT_IN:
        return _BUILT_IN[name.lower()]
    if (folder / name).is_file():
        return folder / name
    raise SetupError(
        f'there is no recipe "{name}".{_suggestion(name, list(_BUILT_IN))} Give a TOML file, or '
        f"one of: {', '.join(_BUILT_IN)}."
    )


def _read(path: Path, children: tuple[Path, ...]) -> Table:
    if path.resolve() in children:
        raise SetupError(f"the recipe {path} extends itself.")
    try:
        table = _plain_keys(tomllib.loads(read_text(path)), str(path))
    except tomllib.TOMLDecodeError as error:
        raise SetupError(f"{path} is not valid TOML: {error}.") from error
    version, parent = table.pop("format_version", FORMAT_VERSION), table.pop("extends", None)
    if not isinstance(version, int) or version > FORMAT_VERSION:
        raise SetupError(
            f"{path} is a recipe of format {version!r}, and this gatecap reads up to format "
            f"{FORMAT_VERSION}. Upgrade gatecap."
        )
    table = _checked(table, Recipe, str(path))
    if parent is None:
        return table
    return _merge(_read(_locate(str(parent), path.parent), (*children, path.resolve())), table)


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


def _checked(table: Table, section: type[BaseModel], source: str, prefix: str = "") -> Table:
    for key, value in table.items():
        if key not in section.model_fields:
            # The key may be misspelt, or spelt well and in the wrong section.
            known = [*_dotted_keys(Recipe), "extends", "format_version"]
            moved = [name for name in known if name.endswith(f".{key}")]
            hint = f' Did you mean "{moved[0]}"?' if moved else _suggestion(prefix + key, known)
            raise SetupError(f'{source}: there is no setting "{prefix}{key}".{hint}')
        default = section.model_fields[key].default
        if isinstance(default, BaseModel):
            if not isinstance(value, dict):
                inner = next(iter(type(default).model_fields))
                raise SetupError(
                    f'{source}: "{prefix}{key}" is a section. Set one of its keys, '
                    f'such as "{prefix}{key}.{inner}".'
                )
            table[key] = _checked(value, type(default), source, f"{prefix}{key}.")
    return table


def _dotted_keys(section: type[BaseModel]) -> list[str]:
    keys = list(section.model_fields)
    for key, field in section.model_fields.items():
        if isinstance(field.default, BaseModel):
            keys += [f"{key}.{inner}" for inner in _dotted_keys(type(field.default))]
    return keys


def _suggestion(wrong: str, known: list[str]) -> str:
    close = difflib.get_close_matches(wrong, known, n=1)
    return f' Did you mean "{close[0]}"?' if close else ""


def _merge(base: Table, changes: Table) -> Table:
    merged = dict(base)
    for key, value in changes.items():
        merged[key] = _merge(base.get(key, {}), value) if isinstance(value, dict) else value
    return merged
