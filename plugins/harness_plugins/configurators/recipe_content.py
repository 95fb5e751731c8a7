"""Read the plain mappings in which a configurator receives a recipe."""

from collections.abc import Mapping
from typing import Any

from harness import Configurator

Config = Mapping[str, Any]


def to_mapping(plugin: str | Config | None) -> Config:
    """Return the options of `plugin` with its `name`, also if it is given as a bare name."""
    return plugin if isinstance(plugin, Mapping) else {"name": plugin}


def list_pretrained_features(configurator: Configurator, stage: Config) -> list[Any]:
    """Return the factories of the stage's `extra_features` that are pretrained."""
    names = [to_mapping(config)["name"] for config in (stage.get("extra_features") or {}).values()]
    factories = [configurator.get_factory("features", name) for name in names]
    return [factory for factory in factories if getattr(factory, "external_data", False)]


def has_options(configurator: Configurator, kind: str, plugin: Any, *options: str) -> bool:
    """Return whether `plugin`, which is None if the recipe states none, has all `options`."""
    name = to_mapping(plugin).get("name")
    return name is not None and set(options) <= set(configurator.list_options(kind, name))
