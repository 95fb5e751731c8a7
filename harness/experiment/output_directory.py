"""A run's output directory. A manifest records which command wrote which file."""

import shutil
from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

from harness.errors import HarnessError, format_truncated_list
from harness.scoring.files.run_directory import RESULTS_FILENAME
from harness.storage.files import check_format_version, read_json, write_json
from harness.storage.hashing import hash_file

MANIFEST_FORMAT = 2
MANIFEST_FILENAME = ".harness-files.json"
STAGING_DIRECTORY = ".harness-draft"
_FIXED_FILENAMES = (RESULTS_FILENAME, "table.md", "table.csv", "table.tex", "report.html")
_OVERWRITE_HINT = "Choose another --out, or pass --overwrite."


@dataclass
class _Manifest:
    command: dict[str, list[Any]] | None = None
    """See `OutputDirectory`. None if it is unknown, as in a manifest of format 1."""
    files: dict[str, list[str]] = field(default_factory=dict)
    """The hashes that each published file may have: two while it is being replaced."""
    logs: list[str] = field(default_factory=list)
    """The paths that are written during a run, and so have no fixed contents."""


class OutputDirectory:
    def __init__(
        self, path: Path, command: Mapping[str, list[Any]], overwrite: bool = False
    ) -> None:
        """Create the directory. Fail now, not after training, if results cannot be published.

        `command` maps each setting of the run to JSON values that identify it, such as a data
        set's location and its hash. Two commands are equivalent if each setting has a value in
        common. Without `overwrite`, only unmodified files of an equivalent command are replaced.
        """
        self.path, self.command, self.overwrite = path, dict(command), overwrite
        self.log_names: list[str] = []
        path.mkdir(parents=True, exist_ok=True)
        manifest = self._read_manifest()
        self._check_replaceable(manifest, [*_FIXED_FILENAMES, *manifest.files])
        self._write_manifest(manifest)

    def reserve_logs(self, names: Iterable[str]) -> None:
        """Register the relative paths of logs that the caller will write during the run."""
        manifest, self.log_names = self._read_manifest(), sorted(names)
        self._check_replaceable(manifest, set(self.log_names) - set(manifest.logs))
        if manifest.command != self.command:
            for name in manifest.logs:
                self._remove_file(name)
        manifest.logs = sorted({*manifest.logs, *self.log_names})
        self._write_manifest(manifest)

    def publish(self, files: Mapping[str, Path | str | bytes]) -> None:
        """Replace the previous run's files by `files`: a path is copied, other values written."""
        staging_directory, previous = self.path / STAGING_DIRECTORY, self._read_manifest()
        self._check_replaceable(previous, files)
        try:
            # Stage everything first, so that a full disk leaves the previous run intact.
            hashes = {name: [_stage_file(files[name], staging_directory / name)] for name in files}
            merged_hashes = {
                name: previous.files.get(name, []) + hashes.get(name, [])
                for name in previous.files | hashes
            }
            self._write_manifest(_Manifest(self.command, merged_hashes, previous.logs))
            # results.json goes first and returns last, so it never describes a mix of two runs.
            (self.path / RESULTS_FILENAME).unlink(missing_ok=True)
            for name in sorted(files, key=lambda name: name == RESULTS_FILENAME):
                (self.path / name).parent.mkdir(parents=True, exist_ok=True)
                (staging_directory / name).replace(self.path / name)
        finally:
            shutil.rmtree(staging_directory, ignore_errors=True)
        stale_files = [
            name
            for name in previous.files.keys() - files.keys()
            if self._is_unmodified(previous, name)
        ]
        for name in [*stale_files, *set(previous.logs) - set(self.log_names)]:
            self._remove_file(name)
        self._write_manifest(_Manifest(self.command, hashes, self.log_names))

    def _check_replaceable(self, manifest: _Manifest, names: Iterable[str]) -> None:
        if self.overwrite:
            return
        if any((self.path / name).exists() for name in manifest.files):
            if manifest.command is None:
                raise HarnessError(
                    f"{self.path} holds the results of an earlier version of sed-harness, which "
                    f"this run would replace. {_OVERWRITE_HINT}"
                )
            differences = [
                setting
                for setting, values in self.command.items()
                if not any(value in manifest.command.get(setting, ()) for value in values)
            ]
            if differences:
                raise HarnessError(
                    f"{self.path} holds the results of a run that differs in "
                    f"{format_truncated_list(differences)}, and this run would replace its "
                    f"models. {_OVERWRITE_HINT}"
                )
        for name in names:
            if (self.path / name).exists() and not self._is_unmodified(manifest, name):
                cause = (
                    "was modified after the" if name in manifest.files else "was not written by a"
                )
                raise HarnessError(
                    f"{self.path / name} {cause} run, and would be replaced. Move it first. "
                    f"{_OVERWRITE_HINT}"
                )

    def _is_unmodified(self, manifest: _Manifest, name: str) -> bool:
        path = self.path / name
        return path.is_file() and hash_file(path) in manifest.files.get(name, ())

    def _remove_file(self, name: str) -> None:
        (self.path / name).unlink(missing_ok=True)
        with suppress(OSError):  # stop at the first directory that is not empty
            for parent in Path(name).parents[:-1]:
                (self.path / parent).rmdir()

    def _read_manifest(self) -> _Manifest:
        """Return the manifest, without any path that leads out of the directory."""
        manifest_path, root = self.path / MANIFEST_FILENAME, self.path.resolve()

        def is_inside(name: str) -> bool:
            return (root / name).resolve().is_relative_to(root)

        try:
            content = read_json(manifest_path)
            if isinstance(content, list):  # format 1 has only the file names
                names = [name for name in content if is_inside(name) and (root / name).is_file()]
                return _Manifest(None, {name: [hash_file(root / name)] for name in names})
            check_format_version(manifest_path, content["format"], MANIFEST_FORMAT)
            files = {name: hashes for name, hashes in content["files"].items() if is_inside(name)}
            return _Manifest(content["command"], files, list(filter(is_inside, content["logs"])))
        except (FileNotFoundError, ValueError, TypeError, KeyError, AttributeError):
            return _Manifest()  # every existing file then counts as the user's

    def _write_manifest(self, manifest: _Manifest) -> None:
        write_json(self.path / MANIFEST_FILENAME, {"format": MANIFEST_FORMAT, **asdict(manifest)})


def _stage_file(source: Path | str | bytes, path: Path) -> str:
    """Copy or write `source` to `path`, and return the file's hash."""
    path.parent.mkdir(parents=True, exist_ok=True)
    if isinstance(source, Path):
        shutil.copyfile(source, path)
    else:
        path.write_bytes(source.encode() if isinstance(source, str) else source)
    return hash_file(path)
