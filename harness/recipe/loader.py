"""Reads a recipe with the files that it extends, and applies a scale and overrides to it."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from harness.contracts import Override
from harness.errors import HarnessError, format_suggestion
from harness.recipe import list_installed_recipes
from harness.recipe.inheritance import expand_stage, merge_configs
from harness.recipe.overrides import MISSING, complete_plugin_configs, get_value, set_value
from harness.recipe.python_values import PythonValueConverter
from harness.recipe.schema import Recipe, RecipeLayer
from harness.registry.direct_plugins import DirectPlugin
from harness.storage.files import AnyPath, expand_user
from harness.storage.yaml_files import read_yaml, validate_config

MAX_RECIPE_FILES = 20
DICTIONARY_PATH = Path("recipe")
"""Names a recipe that is a dictionary. Its paths are relative to the working directory."""


@dataclass(frozen=True)
class RecipeFile:
    """A validated recipe. `path` names it in error messages."""

    path: Path
    recipe: Recipe
    content: dict[str, Any]
    """The plain values that `recipe` was validated from, without defaults."""
    plugin_files: tuple[Path | DirectPlugin, ...]
    """The files that `plugins` lists, then the factories that were passed as Python objects."""
    choices: list[Override]
    """The configurator's choices that the user's values leave in effect."""


@dataclass(frozen=True)
class _Layer:
    """The content of one recipe file."""

    path: Path
    content: dict[str, Any]
    header: RecipeLayer


def find_recipe(name: AnyPath, directory: Path = Path()) -> Path:
    """Return the file `name` under `directory`, or else the installed recipe of that name.

    An installed recipe is named as `NAME`, `NAME.yaml` or `recipes/NAME.yaml`.
    """
    path = expand_user(name)
    if (directory / path).is_file():
        return directory / path
    installed = list_installed_recipes()
    if path.parent in (Path(), Path("recipes")) and path.name.removesuffix(".yaml") in installed:
        return installed[path.stem]
    local_names = [file.name for file in directory.glob("*.yaml") if file.stem == path.name]
    suggestion = format_suggestion(path.stem, local_names or installed)
    raise HarnessError(f"There is no recipe {name}. {suggestion}")


class RecipeLoader:
    """Reads a recipe's files once, and builds the recipe for any scale and overrides."""

    def __init__(self, source: AnyPath | Mapping[str, Any]) -> None:
        self._converter = PythonValueConverter()
        self._layers: list[_Layer] = []
        """Each file once, after the files that it extends."""
        if isinstance(source, Mapping):
            self.path, content = DICTIONARY_PATH, self._converter.convert(source)
        else:
            self.path = find_recipe(source)
            content = read_yaml(self.path)
        self._add_layer(self.path, content, descendants=[])

    def _add_layer(self, path: Path, content: dict[str, Any], descendants: list[Path]) -> None:
        header = validate_config(RecipeLayer, content, path)
        chain = [*descendants, path.resolve()]
        for name in header.extends:
            try:
                base_path = find_recipe(name, path.parent).resolve()
            except HarnessError as error:
                raise HarnessError(f"{path}: extends: {error}") from None
            if base_path in chain:
                cycle = " -> ".join(file.name for file in [*chain, base_path])
                raise HarnessError(f"{path}: extends: cycle between recipes: {cycle}.")
            if any(layer.path == base_path for layer in self._layers):
                continue
            if len(chain) + len(self._layers) >= MAX_RECIPE_FILES:
                raise HarnessError(f"{path}: extends: the limit is {MAX_RECIPE_FILES} files.")
            self._add_layer(base_path, read_yaml(base_path), chain)
        own_content = {key: value for key, value in content.items() if key != "extends"}
        self._layers.append(_Layer(path, own_content, header))

    def get_default_scale(self) -> str | None:
        """Return the value of the key `scale`, which is needed before the recipe is built."""
        for layer in reversed(self._layers):
            if "scale" in layer.content:
                return layer.header.scale
        return None

    def load(
        self, scale: str, overrides: Mapping[str, Any], choices: Sequence[Override] = ()
    ) -> RecipeFile:
        """Build the recipe for `scale`, with the values of `--set` and a configurator's `choices`.

        A choice replaces only values that come from the bases of the file that states `configure`.
        """
        content, applied, deferred = self._merge_layers(scale, choices)
        self._expand_stages(content)
        _apply_overrides(content, self._converter.convert(overrides), f"{self.path}: --set")
        self._expand_stages(content)  # `--set` may have added stages
        applied = _drop_overridden(applied, overrides)
        deferred = [choice for choice in deferred if not _is_stated(content, choice.key)]
        _apply_overrides(content, {c.key: c.value for c in deferred}, f"{self.path}: configure:")
        effective_keys = {c.key for c in applied + deferred if get_value(content, c.key) == c.value}
        recipe = validate_config(Recipe, content, self.path)
        direct_plugins = self._converter.direct_plugins
        direct_names = {plugin.name for plugin in direct_plugins}
        paths = [self.path.parent / name for name in recipe.plugins if name not in direct_names]
        plugin_files = tuple(path.resolve() for path in paths) + tuple(direct_plugins)
        choices = [choice for choice in choices if choice.key in effective_keys]
        return RecipeFile(self.path, recipe, content, plugin_files, choices)

    def _expand_stages(self, content: dict[str, Any]) -> None:
        """Replace each stage's `extends` in `content` by the values that it inherits."""
        _remove_null_stages(content, self.path)
        stages = content.get("stages", {})
        try:
            for name in stages:
                stages[name] = expand_stage(stages, name)
        except HarnessError as error:
            raise HarnessError(f"{self.path}: {error}") from None
        complete_plugin_configs(content)

    def _merge_layers(
        self, scale: str, choices: Sequence[Override]
    ) -> tuple[dict[str, Any], list[Override], list[Override]]:
        """Return the merged files, the `choices` applied to them, and those that fit no file.

        Each file's `scales` apply before the next file is merged, so a later value always wins.
        """
        content: dict[str, Any] = {}
        applied: list[Override] = []
        deferred = list(choices)
        for layer in self._layers:
            content = merge_configs(content, layer.content)
            _remove_null_stages(content, layer.path)
            if content.get("configure"):
                deferred = _apply_choices(content, deferred, layer, applied)
            applied = [c for c in applied if get_value(layer.content, c.key) is MISSING]
            scale_overrides = layer.header.scales.get(scale, {})  # type: ignore[call-overload]
            _apply_overrides(content, scale_overrides, f"{layer.path}: scales.{scale}:")
            if layer is not self._layers[-1]:
                _make_paths_absolute(content, layer.path)
        return content, applied, deferred


def _remove_null_stages(content: dict[str, Any], path: Path) -> None:
    for name, stage in validate_config(RecipeLayer, content, path).stages.items():
        if stage is None:
            del content["stages"][name]


def _apply_choices(
    content: dict[str, Any], choices: Sequence[Override], layer: _Layer, applied: list[Override]
) -> list[Override]:
    """Apply the `choices` that `layer` leaves open, into `applied`. Return those to try again."""
    deferred = []
    for choice in choices:
        try:
            is_stated = get_value(layer.content, choice.key) is not MISSING
            if not is_stated and not _is_swept(content, choice.key):
                set_value(content, choice.key, choice.value)
                applied.append(choice)
        except HarnessError:  # its stage or list item is added by a later file or by `--set`
            deferred.append(choice)
    return deferred


def _drop_overridden(choices: list[Override], overrides: Mapping[str, Any]) -> list[Override]:
    prefixes = tuple(f"{key}." for key in overrides)
    return [choice for choice in choices if not f"{choice.key}.".startswith(prefixes)]


def _is_stated(content: dict[str, Any], key: str) -> bool:
    return get_value(content, key) is not MISSING or _is_swept(content, key)


def _make_paths_absolute(content: dict[str, Any], path: Path) -> None:
    """Resolve the paths in `content` against the directory of `path`, the file that states them."""
    _remove_null_stages(content, path)
    header = validate_config(RecipeLayer, content, path)
    if header.plugins:
        content["plugins"] = [str(path.parent / name) for name in header.plugins]
    for stage in content.get("stages", {}).values():
        start = stage.get("start")
        if isinstance(start, str) and start not in header.stages and (path.parent / start).is_dir():
            stage["start"] = str(path.parent / start)


def _apply_overrides(content: dict[str, Any], overrides: Mapping[str, Any], origin: str) -> None:
    for key, value in overrides.items():
        try:
            if key.partition(".")[0] == "extends":
                raise HarnessError(f"{key}: a recipe's `extends` can only be stated in its file.")
            if _is_swept(content, key):
                _, stage, stage_key = key.split(".", 2)
                raise HarnessError(f"{key}: it is swept; set stages.{stage}.sweep.{stage_key}.")
            set_value(content, key, value)
        except HarnessError as error:
            raise HarnessError(f"{origin} {error}") from None


def _is_swept(content: dict[str, Any], key: str) -> bool:
    with suppress(LookupError, TypeError, ValueError):  # not a stage's key, or no sweep in it
        section, stage, stage_key = key.split(".", 2)
        return section == "stages" and stage_key in expand_stage(content[section], stage)["sweep"]
    return False
