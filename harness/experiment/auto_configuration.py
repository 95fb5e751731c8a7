"""Runs a recipe's configurator on the profile of a data set."""

import json
import textwrap
from collections.abc import Collection, Mapping, Sequence
from typing import Any

from harness.contracts import DatasetProfile, Override
from harness.data.dataset import Dataset
from harness.data.profile import compute_profile
from harness.recipe.loader import RecipeLoader
from harness.recipe.scales import SCALES
from harness.recipe.stages import StageReader

MAX_VALUE_WIDTH = 28


def configure_recipe(
    loader: RecipeLoader, reader: StageReader, overrides: Mapping[str, Any], profile: DatasetProfile
) -> StageReader:
    """Return a reader of the configured recipe. `reader` holds it with only the `overrides`."""
    if reader.recipe.configure is None:
        return reader
    spec = reader.resolve_plugin("configurators", reader.recipe.configure, "configure")
    with reader.prefix_errors("configure"):
        configurator = reader.registry.build(spec)
        configurator.plugin_files = reader.file.plugin_files
        configurator.steps_per_epoch = reader.scale.steps_per_epoch
        choices = configurator.configure(profile, reader.file.content)
    return StageReader(loader.load(reader.scale.name, overrides, choices), reader.scale)


def get_choices(recipe_name: str, data: Dataset) -> Sequence[Override]:
    """Return what a recipe's configurator chooses for `data` in a CPU run without options."""
    loader = RecipeLoader(recipe_name)
    scale = SCALES[loader.get_default_scale() or "small"]
    reader = StageReader(loader.load(scale.name, {}), scale)
    return configure_recipe(loader, reader, {}, compute_profile(data)).file.choices


def select_stage_choices(
    choices: Sequence[Override], unused_stages: Collection[str]
) -> list[Override]:
    """Return the `choices` that are not for one of `unused_stages`."""
    prefixes = tuple(f"stages.{name}." for name in unused_stages)
    return [choice for choice in choices if not choice.key.startswith(prefixes)]


def format_choices(choices: Sequence[Override]) -> list[str]:
    """Return the lines of a table of `choices`. Consecutive rows share a reason, given once."""
    rows, previous_reason = [("Setting", "Value", "Reason")], None
    for choice in choices:
        value = json.dumps(choice.value, ensure_ascii=False)
        value = textwrap.shorten(value, MAX_VALUE_WIDTH, placeholder=" ...")
        rows.append((choice.key, value, "" if choice.reason == previous_reason else choice.reason))
        previous_reason = choice.reason
    key_width, value_width = (max(len(row[index]) for row in rows) for index in (0, 1))
    lines = [f"{key:{key_width}}  {value:{value_width}}  {reason}" for key, value, reason in rows]
    return [line.rstrip() for line in lines] if choices else []
