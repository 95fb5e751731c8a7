"""Converts a recipe or overrides given in Python to the values that a YAML file would hold."""

import os
from collections.abc import Mapping
from typing import Any

import numpy as np

from harness.errors import HarnessError
from harness.registry.direct_plugins import DirectPlugin
from harness.storage.yaml_files import MAX_DEPTH


class PythonValueConverter:
    """Replaces each class or function by its name, and collects it as a plugin."""

    def __init__(self) -> None:
        self._plugins_by_id: dict[int, DirectPlugin] = {}

    @property
    def direct_plugins(self) -> list[DirectPlugin]:
        return list(self._plugins_by_id.values())

    def convert(self, value: Any, depth: int = 0) -> Any:
        """Return a copy of `value` that holds only dictionaries, lists and scalars."""
        if depth > MAX_DEPTH:
            raise HarnessError(f"The recipe's nesting goes deeper than the limit of {MAX_DEPTH}.")
        if isinstance(value, np.ndarray | np.generic):
            value = value.tolist()
        if value is None or isinstance(value, str | int | float):
            return value
        if isinstance(value, Mapping):
            return {str(key): self.convert(item, depth + 1) for key, item in value.items()}
        if isinstance(value, list | tuple | range):
            return [self.convert(item, depth + 1) for item in value]
        if isinstance(value, os.PathLike):
            return os.fspath(value)
        if id(value) not in self._plugins_by_id:
            self._plugins_by_id[id(value)] = DirectPlugin.from_factory(value)
        return self._plugins_by_id[id(value)].name
