"""Read the plain mappings in which a configurator receives a recipe."""

from collections.abc import Mapping
from typing import Any

Config = Mapping[str, Any]

PRETRAINED_FEATURES = ("yamnet", "encoder")


def to_mapping(plugin: str | Config | None) -> Config:
    """Return the options of `plugin` with its `name`, also if it is given as a bare name."""
    return plugin if isinstance(plugin, Mapping) else {"name": plugin}


def has_pretrained_features(stage: Config) -> bool:
    extra_features = stage.get("extra_features") or {}
    return any(to_mapping(f).get("name") in PRETRAINED_FEATURES for f in extra_features.values())
