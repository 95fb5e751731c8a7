"""Plugins that are passed as Python objects, as in a notebook, instead of being registered."""

import inspect
import pickle
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from harness.errors import HarnessError


@dataclass(frozen=True)
class DirectPlugin:
    """A factory that is known by its `__name__`, with the hash of its code for cache keys."""

    factory: Callable[..., Any]
    source_hash: str

    @staticmethod
    def from_factory(factory: Callable[..., Any]) -> "DirectPlugin":
        if not (inspect.isclass(factory) or inspect.isfunction(factory)):
            raise HarnessError(
                f"Expected a plugin's class or function, but got a {type(factory).__name__} "
                "object. Give its options as {'name': CLASS, 'option': value}."
            )
        from harness.registry.bytecode_hashing import hash_factory

        return DirectPlugin(factory, hash_factory(factory))

    @property
    def name(self) -> str:
        return self.factory.__name__

    def __reduce__(self) -> tuple[Any, ...]:
        import cloudpickle

        # A worker cannot import a class of `__main__`, so cloudpickle sends its code.
        try:
            return _unpickle_plugin, (cloudpickle.dumps(self.factory), self.source_hash)
        except (pickle.PicklingError, TypeError) as error:
            raise HarnessError(
                f"The plugin {self.name} cannot be sent to a worker: {error}. "
                "Pass jobs=1, or move the plugin to a file."
            ) from error


def _unpickle_plugin(pickled_factory: bytes, source_hash: str) -> DirectPlugin:
    return DirectPlugin(pickle.loads(pickled_factory), source_hash)
