"""Merges a recipe into the one that it extends, and a stage into the stage that it extends."""

from collections.abc import Mapping
from copy import deepcopy
from typing import Any

from harness.errors import HarnessError, format_suggestion
from harness.recipe.schema import MAX_STAGE_DEPTH


def merge_configs(base: Any, child: Any) -> Any:
    """Return a copy of `child` merged into `base`: mappings merge, and other values replace.

    A mapping that names another plugin than `base` also replaces it, because the options of one
    plugin have no meaning for another.
    """
    if isinstance(base, str) and isinstance(child, dict):
        base = {"name": base}
    if not (isinstance(base, dict) and isinstance(child, dict)):
        return deepcopy(child)
    if "name" in base and "name" in child and _is_other_name(base["name"], child["name"]):
        return deepcopy(child)
    merged = deepcopy({key: None if key in child else value for key, value in base.items()})
    return merged | {key: merge_configs(base.get(key), value) for key, value in child.items()}


def _is_other_name(base_name: Any, child_name: Any) -> bool:
    return isinstance(base_name, str) and base_name != child_name


def expand_stage(stages: Mapping[str, Any], name: str) -> dict[str, Any]:
    """Return the stage `name` merged into the stages that it extends, without `extends`."""
    if "extends" not in stages[name]:
        return stages[name]
    chain = [name]
    while "extends" in stages[chain[-1]]:
        key, parent = f"stages.{chain[-1]}.extends", str(stages[chain[-1]]["extends"])
        if not isinstance(stages.get(parent), dict):
            raise HarnessError(f"{key}: no stage '{parent}'. {format_suggestion(parent, stages)}")
        if parent in chain:
            raise HarnessError(f"{key}: cycle between stages: {' -> '.join([*chain, parent])}.")
        if len(chain) >= MAX_STAGE_DEPTH:
            raise HarnessError(f"{key}: the chain exceeds the limit of {MAX_STAGE_DEPTH} stages.")
        chain.append(parent)
    expanded: dict[str, Any] = {}
    for ancestor in reversed(chain):
        expanded = merge_configs(expanded, stages[ancestor])
    expanded.pop("extends", None)
    return expanded
