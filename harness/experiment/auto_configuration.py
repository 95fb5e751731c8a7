"""Runs a recipe's configurator on the profile of a data set."""

import json
from collections.abc import Mapping, Sequence
from typing import Any

from harness.contracts import DatasetProfile, Override
from harness.data.dataset import Dataset
from harness.data.profile import compute_profile
from harness.recipe.loader import RecipeLoader
from harness.recipe.overrides import get_value
from harness.recipe.scales import SCALES
from harness.recipe.stages import StageReader


def configure_recipe(
    loader: RecipeLoader, reader: StageReader, overrides: Mapping[str, Any], profile: DatasetProfile
) -> tuple[StageReader, list[Override]]:
    """Return a reader of the configured recipe, and the choices that took effect in it.

    `reader` holds the recipe that `loader` built from the user's `overrides` alone.
    """
    if reader.recipe.configure is None:
        return reader, []
    spec = reader.resolve_plugin("configurators", reader.recipe.configure, "configure")
    with reader.prefix_errors("configure"):
        choices = reader.registry.build(spec).configure(profile, reader.file.content)
    file = loader.load(reader.scale.name, overrides, choices)
    effective_choices = [
        choice
        for choice in choices
        if get_value(file.content, choice.key) == choice.value
        and get_value(reader.file.content, choice.key) != choice.value
    ]
    return StageReader(file, reader.scale), effective_choices


def get_choices(recipe_name: str, data: Dataset) -> Sequence[Override]:
    """Return what a recipe's configurator chooses for `data` in a CPU run without options."""
    loader = RecipeLoader(recipe_name)
    scale = SCALES[loader.get_default_scale() or "small"]
    reader = StageReader(loader.load(scale.name, {}), scale)
    _, choices = configure_recipe(loader, reader, {}, compute_profile(data))
    return choices


def format_choices(choices: Sequence[Override]) -> list[str]:
    """Return one line for each distinct reason, with its values in the syntax of `--set`."""
    assignments_by_reason: dict[str, list[str]] = {}
    for choice in choices:
        value = json.dumps(choice.value, ensure_ascii=False)
        assignments_by_reason.setdefault(choice.reason, []).append(f"{choice.key}={value}")
    return [
        f"{', '.join(assignments)}: {reason}"
        for reason, assignments in assignments_by_reason.items()
    ]
