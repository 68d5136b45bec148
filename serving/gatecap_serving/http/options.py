"""Decoding options as a query, a form or a JSON body has them."""

from collections.abc import Iterable
from typing import get_args

from pydantic import BaseModel, Field, ValidationError

from gatecap import OptionError, Options
from gatecap.options import MAX_BANNED, MAX_PHRASE_LENGTH, MAX_WORDS, WIDEST_BEAM, Detail


class OptionFields(BaseModel):
    """The options' types. `Options` checks the values, so all interfaces word errors alike."""

    max_words: int | None = Field(
        default=None, description=f"The most words in the caption, from 1 to {MAX_WORDS}."
    )
    unique: bool | None = Field(default=None, description="Name each object at most once.")
    banned: list[str] = Field(
        default=[], description=f"Up to {MAX_BANNED:,} words or phrases never to write."
    )
    prefix: str = Field(
        default="",
        description=f"Words that start the caption, up to {MAX_PHRASE_LENGTH:,} characters.",
    )
    beam_width: int | None = Field(default=None, description=f"From 1 (greedy) to {WIDEST_BEAM}.")
    detail: str | None = Field(
        default=None,
        description="How much to say: short (a title), normal or full.",
        json_schema_extra={"enum": list(get_args(Detail))},
    )

    def to_options(self) -> Options:
        return Options(**{name: getattr(self, name) for name in OptionFields.model_fields})


def parse_options(pairs: Iterable[tuple[str, str]]) -> Options:
    """`banned` may repeat. Of any other name, the last value counts."""
    banned: list[str] = []
    values: dict[str, object] = {"banned": banned}
    for name, value in pairs:
        if name not in OptionFields.model_fields:
            known = ", ".join(OptionFields.model_fields)
            raise OptionError(f'there is no option "{name[:50]}"; there are {known}')
        if name == "banned":
            banned.append(value)
        else:
            values[name] = value
    try:
        return OptionFields.model_validate(values).to_options()
    except ValidationError as error:
        raise OptionError(first_problem(error)) from None


def first_problem(error: ValidationError) -> str:
    """The deepest problem: of a union's branches, that is the one that the caller meant."""
    problem = max(error.errors(include_input=False), key=lambda found: len(found["loc"]))
    place = ".".join(str(part) for part in problem["loc"] if "[" not in str(part))
    return f"{place or 'the body'}: {problem['msg'][:1].lower()}{problem['msg'][1:]}"
