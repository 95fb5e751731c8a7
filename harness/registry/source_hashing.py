"""Hashes of source code, and library versions: the parts of a cache key."""

import ast
import platform
import sys
from collections.abc import Callable, Iterable, Iterator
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
_DYNAMIC_IMPORT_MODULES = {"importlib", "pkgutil", "runpy"}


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
    """Hash the files and the library versions that an imported module depends on.

    The files are the module, the local modules that it imports recursively, and all other files
    of their packages. The exception is a module in a subpackage named after a plugin kind, such
    as `decoders`: it counts only if it is imported, or if any import is dynamic.
    """
    module_path = Path(sys.modules[module_name].__file__ or "")
    own_name = module_name.partition(".")[0]
    files, top_names = _follow_imports(module_path, own_name)
    has_dynamic_imports = bool(top_names & _DYNAMIC_IMPORT_MODULES)
    if has_dynamic_imports:
        files.update(module_path.parent.glob("*.py"))
    for top_name in filter(_is_local_import, top_names):
        for root in _find_module_locations(top_name):
            if (root / "__init__.py").is_file():
                files.update(
                    path
                    for path in list_package_files(root)
                    if has_dynamic_imports or not _is_plugin_module(path, root)
                )
    libraries = filter(_is_library, top_names - _IGNORED_IMPORTS)
    versions = {name: _get_import_versions(name) for name in libraries}
    return hash_json([hash_source_files(files), versions])


def _follow_imports(module_path: Path, own_name: str) -> tuple[set[Path], set[str]]:
    """Return the local files that `module_path` imports, and all imported top-level names."""
    files, pending, top_names = {module_path}, [module_path], {own_name}
    while pending:
        path = pending.pop()
        for level, parts in _parse_imports(path):
            if level:
                bases = [path.parents[level - 1]]
            else:
                top_name, *parts = parts
                top_names.add(top_name)
                if top_name != own_name and not _is_local_import(top_name):
                    continue
                # A helper that the plugin imports lazily may not be on `sys.path` yet.
                bases = _find_module_locations(top_name) or [module_path.with_name(top_name)]
            new_files = {file for base in bases for file in _find_module_files(base, parts)} - files
            files |= new_files
            pending += new_files
    return files, top_names


def _is_plugin_module(path: Path, package_root: Path) -> bool:
    is_module = path.suffix == ".py" and path.name != "__init__.py"
    return is_module and path.relative_to(package_root).parts[0] in KINDS


@cache
def _parse_imports(path: Path) -> list[tuple[int, list[str]]]:
    """Return the relative level and the dotted parts of each name that the file imports."""
    imports = []
    for node in _walk_runtime_nodes(ast.parse(path.read_bytes())):
        if isinstance(node, ast.Import):
            imports += [(0, alias.name.split(".")) for alias in node.names]
        elif isinstance(node, ast.ImportFrom):
            parts = node.module.split(".") if node.module else []
            imports += [(node.level, parts)]
            imports += [(node.level, [*parts, alias.name]) for alias in node.names]
        elif isinstance(node, ast.Name) and node.id == "__import__":
            imports.append((0, ["importlib"]))
    return imports


def _walk_runtime_nodes(node: ast.AST) -> Iterator[ast.AST]:
    """Like `ast.walk`, but skip the body of `if TYPE_CHECKING`."""
    yield node
    children: Iterable[ast.AST] = ast.iter_child_nodes(node)
    if isinstance(node, ast.If) and getattr(node.test, "id", None) == "TYPE_CHECKING":
        children = node.orelse
    for child in children:
        yield from _walk_runtime_nodes(child)


def _find_module_locations(top_name: str) -> list[Path]:
    """Return the directories of a top-level package, or the file of a top-level module."""
    try:
        spec = find_spec(top_name)
    except ValueError:  # `__main__` has no spec when it is run as a script
        return []
    if spec and spec.submodule_search_locations:
        return [Path(location) for location in spec.submodule_search_locations]
    return [Path(spec.origin)] if spec and spec.origin and spec.has_location else []


def _find_module_files(base: Path, parts: list[str]) -> list[Path]:
    target = base.joinpath(*parts)
    candidates = (target.with_suffix(".py"), target / "__init__.py")
    return [path for path in candidates if path.is_file()]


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
