"""The rules for the strength of augmentations, deep supervision and the number of branches."""

import math
from collections.abc import Iterator
from statistics import median
from typing import Any

from harness import Configurator, DatasetProfile, Override
from harness_plugins.configurators.recipe_content import (
    Config,
    list_pretrained_features,
    to_mapping,
)
from harness_plugins.configurators.resolution import Decision

MIN_STRETCH, MAX_STRETCH = 1.1, 1.25
MIN_POLYPHONY = 1.02
MONOPHONIC_OVERLAY_PROBABILITY = 0.25
STRONG_REGULARIZATION = {
    "noise_probability": 0.5,
    "splice_probability": 0.7,
    "frequency_mask_count": 1,
    "auxiliary_fraction": 0.25,
}
"""Each is 0 for a stage that gains nothing from them."""
PRETRAINED_BRANCH_COUNT = 3
LONG_RECORDING_SECONDS, TAG_SPARSITY = 20, 0.125

Decisions = dict[str, Decision[Any]]


def configure_regularization(
    configurator: Configurator, profile: DatasetProfile, stages: Config
) -> Iterator[Override]:
    """Yield options for the model, the loss and the augmentations that each of `stages` names.

    A plugin's `configured_options` maps each decision that it accepts to one of its options. A
    subclass does not inherit it, since the decisions are tuned for one plugin.
    """
    for name, stage in stages.items():
        factories = {
            "model": configurator.get_factory("models", to_mapping(stage["model"])["name"])
        }
        if stage.get("loss"):
            factories["loss"] = configurator.get_factory(
                "losses", to_mapping(stage["loss"])["name"]
            )
        if isinstance(stage.get("augment"), list):
            for plugin in (to_mapping(item)["name"] for item in stage["augment"]):
                factories[f"augment.{plugin}"] = configurator.get_factory("augmentations", plugin)
        is_pretrained = bool(list_pretrained_features(configurator, stage))
        decisions = _choose_stretch(profile) | _choose_mixing(profile, is_pretrained)
        decisions["branch_count"] = _choose_branch_count(is_pretrained)
        if "weak" in profile.hours and profile.recording_durations.median > LONG_RECORDING_SECONDS:
            reason = "Tags of long recordings do not say how long their events last."
            decisions["tag_sparsity"] = Decision(TAG_SPARSITY, reason)
        for decision_name, decision in decisions.items():
            for key, factory in factories.items():
                option = vars(factory).get("configured_options", {}).get(decision_name)
                if option:
                    yield Override(f"stages.{name}.{key}.{option}", *decision)


def _choose_branch_count(is_pretrained: bool) -> Decision[int]:
    if is_pretrained:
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
    return {"time_stretch": Decision(factor, reason)}


def _choose_mixing(profile: DatasetProfile, is_pretrained: bool) -> Decisions:
    values: dict[str, float] = dict.fromkeys(STRONG_REGULARIZATION, 0)
    if profile.polyphony is None:
        reason = "The labels do not show whether events overlap."
    elif profile.polyphony < MIN_POLYPHONY:
        reason = "Labelled events almost never overlap."
        values["overlay_probability"] = MONOPHONIC_OVERLAY_PROBABILITY
    elif is_pretrained:
        reason = "A model with pretrained features needs little regularization."
    else:
        reason = "Labelled events overlap, so the model is regularized more strongly."
        values |= STRONG_REGULARIZATION
    return {key: Decision(value, reason) for key, value in values.items()}
