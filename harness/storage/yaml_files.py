"""Reads recipes and data set files: plain YAML, checked against a pydantic model."""

import re
from pathlib import Path
from typing import Any, TypeVar, get_args

import yaml
from pydantic import BaseModel, ConfigDict, ValidationError

from harness.errors import HarnessError, format_suggestion

MAX_BYTES = 1_000_000
MAX_VALUES = 100_000
MAX_DEPTH = 20

# YAML 1.2's plain types. PyYAML's own would read `1e-3` as text, `001` as 1 and `no` as false.
_PLAIN_TYPES = {
    "null": r"~|null|Null|NULL|",
    "bool": r"true|True|TRUE|false|False|FALSE",
    "int": r"[-+]?(0|[1-9][0-9]{0,17})",
    "float": r"[-+]?(([0-9]+\.[0-9]*|\.[0-9]+)([eE][-+]?[0-9]+)?|[0-9]+[eE][-+]?[0-9]+)",
    "merge": r"<<",
}


class StrictModel(BaseModel):
    """The base of the models that validate a configuration file. Unknown keys are errors."""

    model_config = ConfigDict(
        extra="forbid", frozen=True, allow_inf_nan=False, coerce_numbers_to_str=True
    )


AnyStrictModel = TypeVar("AnyStrictModel", bound=StrictModel)


class _Loader(yaml.SafeLoader):
    yaml_implicit_resolvers = {}

    def __init__(self, text: str) -> None:
        super().__init__(text)
        self.depth = 0
        self.value_counts: dict[int, int] = {}
        """By `id(node)`, the number of values in a composed node with its aliases expanded."""

    def compose_node(self, parent: Any, index: Any) -> Any:
        event = self.peek_event()
        is_alias = isinstance(event, yaml.AliasEvent)
        self.depth += 1
        if self.depth > MAX_DEPTH:
            raise _make_yaml_error(f"nesting goes deeper than the limit of {MAX_DEPTH}", event)
        if getattr(event, "tag", None):
            raise _make_yaml_error("tags such as !!name are not supported", event)
        node: Any = super().compose_node(parent, index)
        self.depth -= 1
        if not is_alias:
            self.value_counts[id(node)] = 1 + sum(
                self.value_counts[id(child)] for child in _get_children(node)
            )
        if self.value_counts.get(id(node), MAX_VALUES + 1) > MAX_VALUES:
            raise _make_yaml_error(f"there are more values than the limit of {MAX_VALUES:,}", event)
        return node


def _get_children(node: yaml.Node) -> list[yaml.Node]:
    if not isinstance(node, yaml.MappingNode):
        return node.value if isinstance(node, yaml.SequenceNode) else []
    seen_keys = set()
    for key, _ in node.value:
        if not isinstance(key, yaml.ScalarNode):
            raise _make_yaml_error("a key must be a name", key)
        if key.value in seen_keys:
            raise _make_yaml_error(f"the key '{key.value}' is repeated", key)
        seen_keys.add(key.value)
    return [part for pair in node.value for part in pair]


def _make_yaml_error(message: str, event_or_node: Any) -> yaml.MarkedYAMLError:
    return yaml.MarkedYAMLError(problem=message, problem_mark=event_or_node.start_mark)


for _name, _pattern in _PLAIN_TYPES.items():
    _Loader.add_implicit_resolver(f"tag:yaml.org,2002:{_name}", re.compile(f"({_pattern})$"), None)


def parse_yaml(text: str, source: object) -> Any:
    """Parse `text` into plain Python values. Error messages begin with `source`."""
    try:
        return _expand_aliases(yaml.load(text, _Loader), source)
    except yaml.MarkedYAMLError as error:
        line = f", line {error.problem_mark.line + 1}" if error.problem_mark else ""
        raise HarnessError(f"{source}{line}: {error.problem}.") from None
    except (yaml.YAMLError, ValueError, OverflowError) as error:
        raise HarnessError(f"{source}: this is not YAML: {str(error).splitlines()[0]}") from None


def _expand_aliases(value: Any, source: object, depth: int = 0) -> Any:
    """Return a deep copy of `value` in which no two YAML aliases share an object."""
    if depth > MAX_DEPTH:
        raise HarnessError(f"{source}: nesting goes deeper than the limit of {MAX_DEPTH}.")
    if isinstance(value, dict):
        return {str(key): _expand_aliases(item, source, depth + 1) for key, item in value.items()}
    if isinstance(value, list):
        return [_expand_aliases(item, source, depth + 1) for item in value]
    return value


def read_yaml(path: Path) -> dict[str, Any]:
    """Read a YAML file whose top level is a mapping."""
    if path.stat().st_size > MAX_BYTES:
        raise HarnessError(f"{path} is larger than the limit of {MAX_BYTES:,} bytes.")
    try:
        content = parse_yaml(path.read_text(encoding="utf-8-sig"), path)
    except UnicodeDecodeError:
        raise HarnessError(f"{path} is not UTF-8 text. Save it again as UTF-8.") from None
    if not isinstance(content, dict):
        raise HarnessError(f"{path} must hold lines of the form `key: value`.")
    return content


def validate_config(
    model: type[AnyStrictModel], content: Any, source: object, key: str = ""
) -> AnyStrictModel:
    """Return `content` as an instance of `model`.

    A validation error is raised as a `HarnessError` that names `source`, the dotted path of the
    invalid value (under the prefix `key`), and what would be valid.
    """
    try:
        return model.model_validate(content)
    except ValidationError as error:
        # A misspelt key is also a missing one; the misspelling is the cause.
        root_cause = min(error.errors(), key=lambda item: item["type"] != "extra_forbidden")
    location = [str(part) for part in root_cause["loc"]]
    if root_cause["type"] == "extra_forbidden":
        valid_keys = _get_valid_keys(model, location[:-1])
        message = f"no such key. {format_suggestion(location[-1], valid_keys)}"
    elif root_cause["type"] == "missing":
        message = "this key is required."
    elif root_cause["type"] == "value_error":
        message = str(root_cause["ctx"]["error"])
    else:
        message = f"{root_cause['msg']}, not {str(root_cause['input'])[:80]}."
    dotted_key = ".".join(filter(None, [key, *location]))
    raise HarnessError(
        f"{source}: {dotted_key}: {message}" if dotted_key else f"{source}: {message}"
    )


def _get_valid_keys(model: type[StrictModel], location: list[str]) -> list[str]:
    for part in location:
        field = model.model_fields.get(part)
        annotations: list[Any] = [field.annotation] if field else []
        while annotations:
            annotation = annotations.pop()
            if isinstance(annotation, type) and issubclass(annotation, StrictModel):
                model = annotation
            annotations.extend(get_args(annotation))
    return list(model.model_fields)
