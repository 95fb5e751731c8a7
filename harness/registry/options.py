"""Treats a factory's keyword-only parameters as its options: lists and validates them."""

import inspect
import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cache
from typing import Annotated, Any, get_args, get_origin

from pydantic import ConfigDict, TypeAdapter, ValidationError

from harness.errors import HarnessError, format_suggestion

REQUIRED = inspect.Parameter.empty

InheritedOptions = Annotated[Any, "the options of the base class"]
"""As the type of a class's `**options`, adds its base class's options to those that it declares."""


@dataclass(frozen=True)
class NestedPlugin:
    """`Annotated` metadata for an option whose value names a plugin of `kind`."""

    kind: str


class OptionError(HarnessError):
    """An invalid option value. A recipe prefixes `key` with the dotted path of the plugin."""

    def __init__(self, key: str, error_message: str) -> None:
        super().__init__(key, error_message)
        self.key, self.error_message = key, error_message

    def __str__(self) -> str:
        return f"{self.key}: {self.error_message}"


@dataclass(frozen=True)
class Option:
    """One keyword-only parameter of a factory. `default` is `REQUIRED` if it has none."""

    name: str
    annotation: Any
    default: Any
    adapter: TypeAdapter[Any]

    @property
    def type_name(self) -> str:
        return _format_type(self.annotation)

    @property
    def nested_kind(self) -> str | None:
        """The kind of plugin that the option's value names, if it names one."""
        metadata = getattr(self.annotation, "__metadata__", ())
        return next((item.kind for item in metadata if isinstance(item, NestedPlugin)), None)

    def validate(self, value: Any) -> Any:
        """Return `value` coerced to the option's type, or raise `OptionError`."""
        try:
            return self.adapter.validate_python(value)
        except ValidationError as error:
            raise OptionError(self.name, f"{error.errors()[0]['msg']}, not {value!r}.") from None


def _format_type(annotation: Any) -> str:
    origin, arguments = get_origin(annotation), get_args(annotation)
    if origin is Annotated:
        return _format_type(arguments[0])
    if origin is None:
        special_names = {Ellipsis: "...", type(None): "None"}
        return special_names.get(annotation) or getattr(annotation, "__name__", repr(annotation))
    parts = [_format_type(argument) for argument in arguments]
    if re.search("Union|Literal", str(origin)):
        return " | ".join(parts)
    return f"{origin.__name__}[{', '.join(parts)}]"


@cache
def get_options(factory: Callable[..., Any]) -> dict[str, Option]:
    """Return the options of `factory`, by name."""
    config = ConfigDict(allow_inf_nan=False)
    options: dict[str, Option] = {}
    for name, parameter in inspect.signature(factory, eval_str=True).parameters.items():
        if parameter.kind is parameter.KEYWORD_ONLY:
            annotation = Any if parameter.annotation is REQUIRED else parameter.annotation
            adapter = TypeAdapter(annotation, config=config)
            options[name] = Option(name, annotation, parameter.default, adapter)
        elif parameter.annotation == InheritedOptions and isinstance(factory, type):
            constructors = [base for base in factory.__mro__ if "__init__" in vars(base)]
            options = get_options(constructors[1]) | options
    return options


def validate_options(factory: Callable[..., Any], provided: Mapping[str, Any]) -> dict[str, Any]:
    """Return every option's value: the `provided` one, coerced to its type, or its default."""
    options = get_options(factory)
    for name in provided:
        if name not in options:
            raise OptionError(name, f"no such option. {format_suggestion(str(name), options)}")
    values = {}
    for name, option in options.items():
        value = provided.get(name, option.default)
        if value is REQUIRED:
            raise OptionError(name, "this option is required.")
        values[name] = option.validate(value)
    return values


def serialize_options(factory: Callable[..., Any], values: Mapping[str, Any]) -> dict[str, Any]:
    """Convert the validated option `values` of `factory` to JSON values."""
    options = get_options(factory)
    return {name: options[name].adapter.dump_python(values[name], mode="json") for name in values}
