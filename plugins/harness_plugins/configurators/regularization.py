"""The rules for the strength of augmentations, deep supervision and the number of branches."""

import math
from collections.abc import Iterator
from statistics import median
from typing import Any

from harness import DatasetProfile, Override
from harness_plugins.configurators.recipe_content import Config, has_pretrained_features, to_mapping
from harness_plugins.configurators.resolution import Decision

MIN_STRETCH, MAX_STRETCH = 1.1, 1.25
MIN_POLYPHONY = 1.02
MONOPHONIC_OVERLAY_PROBABILITY = 0.25
STRONG_REGULARIZATION = {
    ("stationary_noise", "probability"): 0.5,
    ("splice", "probability"): 0.7,
    ("spec_augment", "frequency_masks"): 1,
    ("crnn", "auxiliary_fraction"): 0.25,
}
"""Values by plugin and option. Each is 0 for a stage that gains nothing from them."""
PRETRAINED_BRANCH_COUNT = 3

Decisions = dict[tuple[str, str], Decision[Any]]


def configure_regularization(profile: DatasetProfile, stages: Config) -> Iterator[Override]:
    """Yield options for the model and the augmentations that each of `stages` names."""
    for name, stage in stages.items():
        keys_by_plugin = {to_mapping(stage["model"]).get("name"): "model"}
        if isinstance(stage.get("augment"), list):
            plugins = (to_mapping(item).get("name") for item in stage["augment"])
            keys_by_plugin |= {plugin: f"augment.{plugin}" for plugin in plugins}
        decisions = _choose_stretch(profile) | _choose_mixing(profile, stage)
        decisions["crnn", "recurrent_branches"] = _choose_branch_count(stage)
        for (plugin, option), decision in decisions.items():
            if plugin in keys_by_plugin:
                yield Override(f"stages.{name}.{keys_by_plugin[plugin]}.{option}", *decision)


def _choose_branch_count(stage: Config) -> Decision[int]:
    if has_pretrained_features(stage):
        reason = "Averaging several branches reduces overfitting to pretrained features."
        return Decision(PRETRAINED_BRANCH_COUNT, reason)
    return Decision(1, "The model has no pretrained features.")


def _choose_stretch(profile: DatasetProfile) -> Decisions:
    durations = [statistics.durations for statistics in profile.classes.values()]
    ratios = [item.high / item.low for item in durations if item and item.low > 0]
    if not ratios:
        return {}
    ratio = median(ratios)
    factor = round(min(max(MIN_STRETCH, math.sqrt(ratio)), MAX_STRETCH), 2)
    reason = f"Durations within a class vary by a factor of {ratio:.2g}."
    return {("stretch", "time"): Decision(factor, reason)}


def _choose_mixing(profile: DatasetProfile, stage: Config) -> Decisions:
    values: dict[tuple[str, str], float] = dict.fromkeys(STRONG_REGULARIZATION, 0)
    if profile.polyphony is None:
        reason = "The labels do not show whether events overlap."
    elif profile.polyphony < MIN_POLYPHONY:
        reason = "Labelled events almost never overlap."
        values["overlay", "probability"] = MONOPHONIC_OVERLAY_PROBABILITY
    elif has_pretrained_features(stage):
        reason = "A model with pretrained features needs little regularization."
    else:
        reason = "Labelled events overlap, so the model is regularized more strongly."
        values |= STRONG_REGULARIZATION
    return {key: Decision(value, reason) for key, value in values.items()}
