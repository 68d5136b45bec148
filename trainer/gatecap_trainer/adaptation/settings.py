"""The settings of `adapt`: those of the model that it starts from, with adapt.toml laid over."""

import tomllib
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from gatecap_trainer.methods.naming.settings import NamingRecipe, Real
from gatecap_trainer.recipes.schema import Count, Positive, Section, Share, Weight


class FieldSettings(Section):
    teacher_share: Share
    least_teachers: Count
    steps_a_sentence: Positive
    least_steps: Count
    most_steps: Count
    text_mean_share: Weight
    photo_mean_share: Weight
    least_photos: Count
    nearest: Count
    typical_nearness: Real
    gist_weight: Weight
    other_language_bonus: Real
    short_text_bonus: Real
    full_text: Count
    least_familiarity: Share
    repeated_share: Share
    word_temperature: Positive


class InField(Section):
    bias: Real
    nearness: Real
    topic: Real
    prominence: Real


class ObjectWords(Section):
    least_head_share: Share
    same_sense_above: Real
    translated_above: Real
    most_shared: Share
    least_uses: Count


class NameSettings(Section):
    bias: Real
    least_chance: Share
    sharpness: Positive
    example_scale: Positive
    example_dimensions: Count
    kind_above: Real


class AdaptRecipe(NamingRecipe):
    field: FieldSettings
    in_field: InField
    object_words: ObjectWords
    own_names: NameSettings
    confidence: dict[str, dict[str, Real]]


def adapt_recipe(base: Mapping[str, Any]) -> AdaptRecipe:
    """`base` is the recipe in a bundle's provenance."""
    own = tomllib.loads(Path(__file__).with_name("adapt.toml").read_text("utf-8"))
    changed = {name: {**base.get(name, {}), **section} for name, section in own.items()}
    return AdaptRecipe.model_validate({**base, **changed})
