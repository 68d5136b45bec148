"""Which runs may add to the same output."""

import json
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any

from gatecap import SetupError
from gatecap.bundle.folder import Bundle
from gatecap_client.job.state import State

MODEL, FOLDER, FORMAT, TRIGGER = "the model", "the photos' folder", "--format", "--trigger"
FILE_COLUMN, TEXT_COLUMN = "--file-column", "--text-column"
# Ids and not names, since a user's own model may be called "default" too.
RELEASED_DEFAULTS = ("default@304723", "default@66fa87")


@dataclass(frozen=True, kw_only=True)
class Settings:
    # These must stay the same for earlier captions to be reused. One that is absent is unknown.
    fixed: Mapping[str, Any] = field(default_factory=dict)
    default_model: bool = False  # whether the model is a release's default, and not the user's pick
    model_folder: str | None = None
    keep_suffix: bool = False
    min_confidence: float | None = None

    @classmethod
    def stored(cls, state: State) -> "Settings":
        return cls(fixed=state.fact("settings") or {}, **state.fact("options") or {})

    @property
    def columns(self) -> tuple[str, str] | None:
        """The headings of the photos and of the text, if the output is the user's own sheet."""
        fixed = self.fixed
        return (fixed[FILE_COLUMN], fixed[TEXT_COLUMN]) if fixed.get(TEXT_COLUMN) else None

    def store(self, state: State) -> None:
        options = dict(vars(self))
        state.set_fact("settings", {**(state.fact("settings") or {}), **options.pop("fixed")})
        state.set_fact("options", options)

    def differences(self, earlier: "Settings") -> dict[str, str]:
        return {
            key: f"{key} was {_shown(earlier.fixed[key])} and is now {_shown(value)}"
            for key, value in self.fixed.items()
            if earlier.fixed.get(key, value) != value
        }

    def follows_default_of(self, earlier: "Settings") -> bool:
        was_default = earlier.default_model or earlier.fixed.get(MODEL) in RELEASED_DEFAULTS
        return self.default_model and was_default


def with_columns(settings: Settings, file: str | None, text: str | None) -> Settings:
    if not (file or text):
        return settings
    columns = {FILE_COLUMN: file or "file_name", TEXT_COLUMN: text or "text"}
    if len({name.strip().casefold() for name in columns.values()}) == 1:
        raise SetupError(f"{FILE_COLUMN} and {TEXT_COLUMN} must name different columns")
    return replace(settings, fixed={**settings.fixed, **columns})


def is_a_default(model_id: str) -> bool:
    return model_id in RELEASED_DEFAULTS or model_id == Bundle.open().manifest.model_id


def mismatch(differences: Mapping[str, str]) -> SetupError:
    return SetupError(
        f"this output holds captions made with other settings: {'; '.join(differences.values())}. "
        "Use the earlier settings to resume, or pass --restart to caption everything again."
    )


def _shown(value: object) -> str:
    return "not set" if value in (None, "", []) else json.dumps(value)
