"""Finds plugins, through entry points and local files, and builds them by name."""

import sys
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cache, partial
from importlib.metadata import entry_points
from importlib.util import module_from_spec, spec_from_file_location
from os import PathLike
from pathlib import Path
from pkgutil import resolve_name
from types import ModuleType
from typing import Any

import pluggy

from harness.errors import HarnessError, format_suggestion
from harness.registry import hookspecs
from harness.registry.direct_plugins import DirectPlugin
from harness.registry.options import (
    REQUIRED,
    Option,
    OptionError,
    get_options,
    serialize_options,
    validate_options,
)
from harness.registry.source_hashing import hash_plugin_source
from harness.storage.files import AnyPath
from harness.storage.hashing import hash_json

PluginSource = AnyPath | DirectPlugin | Callable[..., Any]
"""Plugins that are not installed: a `.py` file with registration hooks, or one plugin's factory."""


@dataclass(frozen=True)
class PluginSpec:
    """A plugin with every option filled in, as JSON values."""

    kind: str
    name: str
    options: Mapping[str, Any]

    def to_json(self) -> dict[str, Any]:
        return {"name": self.name, "options": dict(self.options)}


@dataclass(frozen=True)
class Registration:
    """One package's factory for a plugin name, or the `module:attribute` to import it from."""

    package: str
    factory: Callable[..., Any] | str


class Registry:
    """The available plugins, by kind and name."""

    def __init__(self) -> None:
        self.registrations: dict[str, dict[str, list[Registration]]] = {
            kind: defaultdict(list) for kind in hookspecs.KINDS
        }
        self.failures: dict[str, str] = {}
        """The import error of each package that failed to load. Other packages still work."""
        self.direct_plugins: dict[str, DirectPlugin] = {}
        """By name. Each is of the kind that it is used as."""

    @staticmethod
    def discover(sources: Sequence[PluginSource] = ()) -> "Registry":
        """Return the registry of the installed plugins and of those in `sources`."""
        return _discover(tuple(map(_normalize_source, sources)))

    def add(self, package: str, load: Callable[[], object]) -> None:
        """Call the registration hooks of the module that `load` returns."""
        manager = pluggy.PluginManager(hookspecs.PROJECT)
        manager.add_hookspecs(hookspecs)
        try:
            manager.register(load())
            manager.check_pending()
            for kind in hookspecs.KINDS:
                for factories in getattr(manager.hook, f"register_{kind}")():
                    for name, factory in factories.items():
                        self.registrations[kind][name].append(Registration(package, factory))
        except Exception as error:
            self.failures[package] = f"{type(error).__name__}: {error}"

    def get_factory(self, kind: str, name: str) -> Callable[..., Any]:
        """Return the factory of a plugin, importing it if necessary."""
        if name in self.direct_plugins:
            return self.direct_plugins[name].factory
        registrations = self.registrations[kind].get(name)
        if not registrations:
            load_errors = "".join(f" {p} failed to load ({e})." for p, e in self.failures.items())
            hint = format_suggestion(name, self.registrations[kind])
            raise OptionError("name", f"no plugin '{name}' among the {kind}. {hint}{load_errors}")
        if len(registrations) > 1:
            packages = " and ".join(registration.package for registration in registrations)
            raise OptionError("name", f"{packages} both register '{name}' among the {kind}.")
        factory = registrations[0].factory
        try:
            return resolve_name(factory) if isinstance(factory, str) else factory
        except Exception as error:
            error_message = f"'{name}' of {registrations[0].package} failed to load ({error})."
            raise OptionError("name", error_message) from error

    def resolve(
        self, kind: str, name: str, options: Mapping[str, Any], scale: str | None = None
    ) -> PluginSpec:
        """Validate `options`, and fill in the other options with their defaults at `scale`."""
        factory = self.get_factory(kind, name)
        provided = {**getattr(factory, "scale_defaults", {}).get(scale, {}), **options}
        values = serialize_options(factory, validate_options(factory, provided))
        for key, option in get_options(factory).items():
            if option.nested_kind:
                values[key] = self._resolve_nested(option, values[key], scale)
            elif isinstance(values[key], str) and values[key] in self.direct_plugins:
                raise OptionError(key, "expected a JSON value, but got a class or a function.")
        return PluginSpec(kind, name, values)

    def _resolve_nested(self, option: Option, value: Any, scale: str | None) -> dict[str, Any]:
        """Fill in the options of the plugin that `value` names. Its name defaults as `option`."""
        assert option.nested_kind is not None
        name, options = split_plugin_config(value, option.default)
        try:
            spec = self.resolve(option.nested_kind, name, options, scale)
        except OptionError as error:
            raise OptionError(f"{option.name}.{error.key}", error.error_message) from None
        return {"name": spec.name, **spec.options}

    def get_nested_specs(self, spec: PluginSpec) -> list[PluginSpec]:
        """Return the plugins that the options of `spec` name, such as a trainer's optimiser."""
        options = get_options(self.get_factory(spec.kind, spec.name))
        return [
            PluginSpec(option.nested_kind, *split_plugin_config(spec.options[key]))
            for key, option in options.items()
            if option.nested_kind
        ]

    def create_from_config(self, kind: str, config: str | Mapping[str, Any], *context: Any) -> Any:
        """Build the plugin that `config` names, as `NAME` or `{name: NAME, option: value}`."""
        return self.create(kind, *split_plugin_config(config), *context)

    def create(self, kind: str, name: str, options: Mapping[str, Any], *context: Any) -> Any:
        """Build a plugin from `options`, with `context` as its factory's positional arguments."""
        factory = self.get_factory(kind, name)
        return factory(*context, **validate_options(factory, options))

    def build(self, spec: PluginSpec, *context: Any) -> Any:
        """Build the plugin of `spec`, with `context` as its factory's positional arguments."""
        # A spec is complete when it is made, so it lacks only options that were added since.
        legacy_defaults = getattr(self.get_factory(spec.kind, spec.name), "legacy_defaults", {})
        return self.create(spec.kind, spec.name, {**legacy_defaults, **spec.options}, *context)

    def describe(self, kind: str, name: str) -> dict[str, Any]:
        """Return a plugin's package, summary and options, or the error in loading it."""
        package = ", ".join(registration.package for registration in self.registrations[kind][name])
        try:
            factory = self.get_factory(kind, name)
        except OptionError as error:
            return {"package": package, "error": error.error_message}
        by_scale = getattr(factory, "scale_defaults", {})
        options: dict[str, dict[str, Any]] = {}
        for key, option in get_options(factory).items():
            scales = {scale: values[key] for scale, values in by_scale.items() if key in values}
            options[key] = {"type": option.type_name, "scales": scales}
            if option.default is not REQUIRED:
                options[key]["default"] = serialize_options(
                    factory, {key: option.validate(option.default)}
                )[key]
        summary = (factory.__doc__ or "").strip().partition("\n")[0]
        return {"package": package, "summary": summary, "options": options}

    def get_fingerprint(self, spec: PluginSpec) -> dict[str, Any]:
        """Return a plugin's part of a cache key: its name, its options and its source hash."""
        if spec.name in self.direct_plugins:
            source_hash = self.direct_plugins[spec.name].source_hash
        else:
            source_hash = hash_plugin_source(self.get_factory(spec.kind, spec.name))
        return {
            **spec.to_json(),
            "source": source_hash,
            "nested": [self.get_fingerprint(nested) for nested in self.get_nested_specs(spec)],
        }


def split_plugin_config(
    config: str | Mapping[str, Any], default_name: object = ""
) -> tuple[str, dict[str, Any]]:
    options = {"name": config} if isinstance(config, str) else dict(config)
    return str(options.pop("name", default_name)), options


def _import_file(path: Path) -> ModuleType:
    spec = spec_from_file_location(f"harness_local_{hash_json(str(path))}", path)
    if spec is None or spec.loader is None:
        raise HarnessError("it is not a .py file")
    if str(path.parent) not in sys.path:
        sys.path.append(str(path.parent))  # so that it can import the helper modules beside it
    module = sys.modules[spec.name] = module_from_spec(spec)
    # Not the loader's bytecode cache: it misses an edit of equal length within one second.
    exec(compile(path.read_bytes(), path, "exec"), module.__dict__)
    return module


def _normalize_source(source: PluginSource) -> Path | DirectPlugin:
    if isinstance(source, str | PathLike):
        return Path(source).resolve()
    return source if isinstance(source, DirectPlugin) else DirectPlugin.from_factory(source)


@cache
def _discover(sources: tuple[Path | DirectPlugin, ...]) -> Registry:
    registry = Registry()
    for entry in entry_points(group=hookspecs.PROJECT):
        registry.add(entry.dist.name if entry.dist else entry.name, entry.load)
    for source in sources:
        if isinstance(source, DirectPlugin):
            if registry.direct_plugins.setdefault(source.name, source) != source:
                raise HarnessError(f"Two different plugins are named {source.name}. Rename one.")
            continue
        registry.add(str(source), partial(_import_file, source))
        if str(source) in registry.failures:
            raise HarnessError(f"{source}: cannot load plugins: {registry.failures[str(source)]}")
    return registry
