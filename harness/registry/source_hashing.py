"""Hashes of source code, and library versions: the parts of a cache key."""

import platform
import re
import sys
from collections.abc import Callable, Iterable
from functools import cache
from importlib import metadata
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from harness.registry.hookspecs import KINDS, PROJECT
from harness.storage.hashing import hash_file, hash_json

COMPUTE_LIBRARIES = ("torch", "numpy", "numba", "soundfile", "soxr", "av")
"""The distributions whose versions can change the numbers that the harness computes."""

# A job's own key covers the harness and `COMPUTE_LIBRARIES`. The rest only check or register.
_IGNORED_IMPORTS = {"harness", *COMPUTE_LIBRARIES, "pydantic", "pluggy", "typing_extensions"}
_DYNAMIC_IMPORT_PATTERN = re.compile(r"\b(importlib|pkgutil|runpy|__import__)\b")
_IMPORT_PATTERN = re.compile(
    r"(?:^|[:;])[ \t]*(?:from\s+(\S+)\s+)?import\b\s*(\([^)]*\)|(?:\\\n|[^#;\n])*)", re.MULTILINE
)


def get_library_versions(names: Iterable[str] = ()) -> dict[str, str]:
    """Return the versions of `names`, or by default of Python, the harness and its libraries."""
    if names:
        return {name: _get_version(name) for name in names}
    libraries = get_library_versions(["sed-harness", *COMPUTE_LIBRARIES])
    return {"python": platform.python_version(), **libraries}


_get_version = cache(metadata.version)


def hash_source_files(paths: Iterable[Path]) -> str:
    """Hash the names and contents of `paths`, but not the directories that they are in."""
    return hash_json(sorted([path.name, _hash_source_file(path)] for path in paths))


# Read once per process, so that a key describes the code that was imported, not a later edit.
_hash_source_file = cache(hash_file)


@cache
def list_package_files(directory: Path) -> list[Path]:
    """List the code and data files under `directory`, except caches and editors' backups."""
    paths = []
    for path in directory.iterdir():
        if path.name.startswith((".", "#", "__pycache__")) or path.name.endswith("~"):
            continue
        if path.is_dir():
            paths += list_package_files(path)
        elif path.is_file():
            paths.append(path)
    return paths


def hash_plugin_source(factory: Callable[..., Any]) -> str:
    """Hash the code of a plugin's `factory`, which must be importable."""
    return hash_imported_module(getattr(factory, "func", factory).__module__)


@cache
def hash_module_source(module_name: str) -> str:
    """Hash a module's whole package, the local packages that it imports, and library versions.

    A module in a subpackage named after a plugin kind, such as `decoders`, is another plugin's
    unless an import statement names it, or an import is dynamic.
    """
    module_path = Path(sys.modules[module_name].__file__ or "")
    top_names = {module_name.partition(".")[0]}
    used_paths, pending_paths, covered_paths = set(), {module_path}, {module_path}
    while pending_paths:
        path = pending_paths.pop()
        used_paths.add(path)
        words, imported_names, is_dynamic = _scan_imports(path)
        top_names |= imported_names
        if is_dynamic:
            covered_paths.update(module_path.parent.glob("*.py"))
        for top_name in filter(_is_local_import, top_names):
            for file, is_plugin in _list_local_files(top_name, module_path.parent).items():
                if is_dynamic or not is_plugin:
                    covered_paths.add(file)
                name = file.parent.name if file.stem == "__init__" else file.stem
                is_in_scope = file.parent == path.parent or file.parent.name in words
                if file.suffix == ".py" and name in words and (is_in_scope or not is_plugin):
                    pending_paths |= {file} - used_paths
    libraries = filter(_is_library, top_names - _IGNORED_IMPORTS)
    versions = {name: _get_import_versions(name) for name in libraries}
    return hash_json([hash_source_files(used_paths | covered_paths), versions])


@cache
def _scan_imports(path: Path) -> tuple[set[str], set[str], bool]:
    """Return the words and top-level names in a file's imports, and whether any is dynamic."""
    source = path.read_text(encoding="utf-8", errors="replace")
    words, top_names = set(), set()
    for module, names in _IMPORT_PATTERN.findall(source):
        words.update(re.findall(r"\w+", f"{module} {names}"))
        top_names.update(re.findall(r"(?:^|,)[\s\\]*(\w+)", module or names))
    return words, top_names, bool(_DYNAMIC_IMPORT_PATTERN.search(source))


@cache
def _list_local_files(top_name: str, plugin_directory: Path) -> dict[Path, bool]:
    """Map each file of a top-level module or package to whether it is in a plugin kind's directory.

    A helper that a plugin imports lazily may be in `plugin_directory` and not yet on `sys.path`.
    """
    files = {}
    helper_paths = [plugin_directory / top_name, plugin_directory / f"{top_name}.py"]
    for root in _find_module_locations(top_name) or helper_paths:
        if root.is_file():
            files[root] = False
        # A directory without `__init__.py` may be a whole project, with its data and outputs.
        paths = list_package_files(root) if (root / "__init__.py").is_file() else root.rglob("*.py")
        for path in paths:
            is_module = path.suffix == ".py" and path.stem != "__init__"
            files[path] = is_module and path.relative_to(root).parts[0] in KINDS
    return files


def _find_module_locations(top_name: str) -> list[Path]:
    """Return the directories of a top-level package, or the file of a top-level module."""
    try:
        spec = find_spec(top_name)
    except ValueError:  # `__main__` has no spec when it is run as a script
        return []
    if spec and spec.submodule_search_locations:
        return [Path(location) for location in spec.submodule_search_locations]
    return [Path(spec.origin)] if spec and spec.origin and spec.has_location else []


@cache
def _is_library(top_name: str) -> bool:
    """Return whether `top_name` is installed, not in editable mode, and registers no plugins."""
    parts = {part for path in _find_module_locations(top_name) for part in path.parts}
    is_installed = bool(parts & {"site-packages", "dist-packages"})
    return is_installed and top_name not in _list_plugin_packages()


def _is_local_import(top_name: str) -> bool:
    is_ignored = top_name in _IGNORED_IMPORTS or top_name in sys.stdlib_module_names
    return not is_ignored and not _is_library(top_name)


@cache
def _list_plugin_packages() -> set[str]:
    return {entry.module.partition(".")[0] for entry in metadata.entry_points(group=PROJECT)}


@cache
def _get_import_versions(top_name: str) -> list[str]:
    """Return the versions of the distributions that provide the import name `top_name`."""
    try:
        return [_get_version(top_name)]
    except metadata.PackageNotFoundError:  # `yaml` is PyYAML; the full index is slow to build
        return sorted(map(_get_version, metadata.packages_distributions().get(top_name, [])))


def is_local_module(module_name: str) -> bool:
    """Return whether a module is the user's or a plugin's, not a library's or the harness's."""
    return _is_local_import(module_name.partition(".")[0])


def hash_imported_module(module_name: str) -> str:
    """Hash a module that a plugin uses: a local one by its source, a library by its version."""
    top_name = module_name.partition(".")[0]
    if is_local_module(module_name):
        return hash_module_source(module_name)
    is_ignored = top_name in _IGNORED_IMPORTS or top_name in sys.stdlib_module_names
    return "" if is_ignored else hash_json(_get_import_versions(top_name))
