"""Gets and sets recipe values by dotted key, for `--set`, `scales`, `sweep` and `configure`."""

from copy import deepcopy
from typing import Any

from pydantic import BaseModel

from harness.errors import HarnessError, format_suggestion
from harness.recipe.inheritance import expand_stage, merge_configs
from harness.recipe.schema import Recipe, SelectionConfig, TrainingStage

MISSING: Any = object()
_MAPPINGS_WITH_DOTTED_KEYS = ("sweep", "where")


def get_value(content: dict[str, Any], key: str) -> Any:
    """Return the value that `content` states for the dotted `key`, or `MISSING`."""
    node: Any = content
    for part in _split_key(key):
        if isinstance(node, str):
            node = {"name": node}
        try:
            node = node[_get_subscript(node, part, key)]
        except (KeyError, HarnessError):
            return MISSING
    return node


def set_value(content: dict[str, Any], key: str, value: Any) -> None:
    """Set the dotted `key` of the recipe `content` in place.

    A list item is addressed by its index or its name. A plugin that is given as a bare name
    becomes a mapping when one of its options is set.
    """
    *parents, last = _split_key(key)
    node: Any = content
    for depth, part in enumerate(parents, 1):
        subscript = _get_subscript(node, part, ".".join(parents[:depth]))
        if isinstance(node, dict) and node.get(part) is None:
            node[part] = _get_implicit_value(content, parents[:depth])
        if isinstance(node[subscript], str):
            node[subscript] = {"name": node[subscript]}
        node = node[subscript]
    node[_get_subscript(node, last, key)] = deepcopy(value)


def complete_plugin_configs(content: dict[str, Any]) -> None:
    """Merge each plugin mapping that has no `name` into the plugin that applies by default."""
    parents: list[tuple[list[str], Any]] = [([], content), (["select"], content.get("select"))]
    parents += [(["stages", name], stage) for name, stage in content.get("stages", {}).items()]
    for parts, parent in parents:
        for field in ("features", "decoder", "loss"):
            config = parent.get(field) if isinstance(parent, dict) else None
            if isinstance(config, dict) and "name" not in config:
                del parent[field]
                parent[field] = merge_configs(_get_implicit_value(content, [*parts, field]), config)


def _split_key(key: str) -> list[str]:
    parts = key.split(".")
    for length, part in enumerate(parts[:-1], 1):
        if part in _MAPPINGS_WITH_DOTTED_KEYS:
            return [*parts[:length], ".".join(parts[length:])]
    return parts


def _get_implicit_value(content: dict[str, Any], parts: list[str]) -> Any:
    """Return the value that the key `parts` has while the recipe `content` does not state it."""
    match parts:
        case ["stages", name] if isinstance(content["stages"], dict):
            suggestion = format_suggestion(name, content["stages"])
            raise HarnessError(f"stages.{name}: no such stage. {suggestion}")
        case ["stages", name, *stage_parts] if isinstance(content["stages"], dict):
            inherited = get_value(expand_stage(content["stages"], name), ".".join(stage_parts))
            if isinstance(inherited, list):
                return inherited
            if isinstance(inherited, dict | str) or len(stage_parts) > 1:
                return {}  # it is merged into the inherited value when `extends` is expanded
            field = stage_parts[0]
            if field in ("features", "decoder"):
                return deepcopy(content.get(field)) or _get_default(Recipe, field)
            return _get_default(TrainingStage, field)
        case ["select", field]:
            return _get_default(SelectionConfig, field)
        case [field]:
            return _get_default(Recipe, field)
    return {}


def _get_default(model: type[BaseModel], field: str) -> dict[str, Any]:
    """Return a copy of the schema's default for `field` if it is a mapping, or else `{}`."""
    default = model.model_fields[field].default if field in model.model_fields else None
    return dict(default) if isinstance(default, dict) else {}


def _get_subscript(node: Any, part: str, key: str) -> str | int:
    if isinstance(node, dict):
        return part
    if not isinstance(node, list):
        raise HarnessError(f"{key}: {key.rpartition('.')[0]} is not a mapping or a list.")
    names = [str(item.get("name") if isinstance(item, dict) else item) for item in node]
    indices = [str(index) for index in range(len(node))]
    for identifiers in (names, indices):
        if part in identifiers:
            return identifiers.index(part)
    raise HarnessError(f"{key}: no such item. {format_suggestion(part, names)}")
