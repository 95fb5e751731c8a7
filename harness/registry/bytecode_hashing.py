"""Hashes classes and functions that have no source file, such as those of a notebook."""

import dis
import hashlib
import io
import pickle
import sys
import uuid
from collections.abc import Callable, Iterator
from contextlib import suppress
from importlib import import_module
from types import CodeType, FunctionType, ModuleType
from typing import Any

import cloudpickle

from harness.registry.source_hashing import hash_imported_module, is_local_module
from harness.storage.hashing import HASH_LENGTH

# Python adds these to a class. They hold caches and line numbers, not behaviour.
_IGNORED_CLASS_ATTRIBUTES = {
    "__dict__",
    "__firstlineno__",
    "__slotnames__",
    "__weakref__",
    "_abc_impl",
}


def hash_factory(factory: Callable[..., Any]) -> str:
    """Hash the bytecode of `factory` and all classes, functions and values that it refers to."""
    buffer = io.BytesIO()
    try:
        _CanonicalPickler(buffer, factory.__module__).dump(factory)
    except (pickle.PicklingError, TypeError, ValueError, RecursionError):
        # It refers to state that cannot be read, such as an open file, so no result is reused.
        return uuid.uuid4().hex[:HASH_LENGTH]
    return hashlib.sha256(buffer.getvalue()).hexdigest()[:HASH_LENGTH]


class _CanonicalPickler(cloudpickle.Pickler):  # type: ignore[misc]
    """Writes equal bytes for equal code, whatever its process, cell or line numbers."""

    def __init__(self, file: io.BytesIO, factory_module: str) -> None:
        super().__init__(file)
        self.fast = True  # no memo, whose references depend on object identity
        self._factory_module = factory_module
        self._indices: dict[Any, int] = {}
        """The classes and functions that have been written, which ends reference cycles."""

    def persistent_id(self, value: Any) -> Any:
        """Return what to write in place of `value`, or None to write it as usual."""
        if isinstance(value, set | frozenset):
            return sorted(value, key=repr)
        if isinstance(value, ModuleType):
            return value.__name__, _hash_module(value.__name__)
        if isinstance(value, CodeType):
            return value.replace(co_filename="", co_firstlineno=1, co_linetable=b"")
        if isinstance(value, type | FunctionType):
            return self._describe_definition(value)
        if hasattr(type(value), "untyped_storage"):  # a tensor's pickle holds its memory address
            return str(value.dtype), value.tolist()
        return None

    def _describe_definition(self, definition: type | FunctionType) -> Any:
        module_name = definition.__module__ or ""
        identity = (module_name, definition.__qualname__, _hash_module(module_name))
        # The factory's own module may have been reloaded since its file was hashed.
        is_reloadable = module_name == self._factory_module and is_local_module(module_name)
        is_importable = _has_file(module_name) or module_name in sys.stdlib_module_names
        if is_importable and not is_reloadable and "<locals>" not in definition.__qualname__:
            return identity
        if definition in self._indices:
            return self._indices[definition]
        self._indices[definition] = len(self._indices)
        if isinstance(definition, FunctionType):
            return identity, _describe_function(definition)
        attributes = vars(definition).keys() - _IGNORED_CLASS_ATTRIBUTES
        return identity, definition.__bases__, {n: vars(definition)[n] for n in sorted(attributes)}


def _describe_function(function: FunctionType) -> list[Any]:
    dependencies = {}
    for instruction in _walk_instructions(function.__code__):
        name = instruction.argval
        if instruction.opname in ("LOAD_GLOBAL", "LOAD_NAME") and name in function.__globals__:
            dependencies[name] = function.__globals__[name]
        elif instruction.opname == "IMPORT_NAME":
            with suppress(ImportError, ValueError):  # an optional or a relative import
                dependencies[f"import {name}"] = import_module(name)
    return [
        function.__code__,
        function.__defaults__,
        function.__kwdefaults__,
        function.__closure__,
        vars(function),
        dependencies,
    ]


def _walk_instructions(code: CodeType) -> Iterator[dis.Instruction]:
    yield from dis.get_instructions(code)
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _walk_instructions(constant)


def _has_file(module_name: str) -> bool:
    """Return whether the module is imported from a file. A script's other lines do not count."""
    top_module = sys.modules.get(module_name.partition(".")[0])
    return module_name != "__main__" and bool(getattr(top_module, "__file__", None))


def _hash_module(module_name: str) -> str:
    return hash_imported_module(module_name) if _has_file(module_name) else ""
