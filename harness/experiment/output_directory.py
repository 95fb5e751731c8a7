"""A run's output directory, whose files are replaced together."""

import shutil
from collections.abc import Iterable, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from harness.scoring.files.run_directory import RESULTS_FILENAME
from harness.storage.files import read_json
from harness.storage.hashing import hash_file
from harness.storage.provenance import ANY_CONTENT, Manifest, OutputGuard

STAGING_DIRECTORY = ".harness-draft"
FORMAT_2_MANIFEST_FILENAME = ".harness-files.json"
_FIXED_FILENAMES = (RESULTS_FILENAME, "table.md", "table.csv", "table.tex", "report.html")


class OutputDirectory:
    def __init__(self, path: Path, command: Mapping[str, Any], overwrite: bool = False) -> None:
        """Create the directory. Fail now, not after training, if results cannot be published.

        `command` maps each setting of the run to a JSON value. Without `overwrite`, only unedited
        files that were written with the same values are replaced.
        """
        self.path, self.command, self.overwrite = path, dict(command), overwrite
        self.log_names: list[str] = []
        path.mkdir(parents=True, exist_ok=True)
        self._migrate_manifest()
        guard = self._check_replaceable(_FIXED_FILENAMES)
        for name in self._list_run_files(guard):
            guard.check_replaceable(path / name, self.command)

    def reserve_logs(self, names: Iterable[str]) -> None:
        """Register the relative paths of logs that the caller will write during the run."""
        self.log_names = sorted(names)
        guard = self._check_replaceable(self.log_names)
        for name, versions in self._list_run_files(guard).items():
            if ANY_CONTENT in dict(versions) and (ANY_CONTENT, self.command) not in versions:
                self._remove_file(guard, name)  # the log of another command
        for name in self.log_names:
            guard.record(self.path / name, ANY_CONTENT, self.command)

    def publish(self, files: Mapping[str, Path | str | bytes]) -> None:
        """Replace the previous run's files by `files`: a path is copied, other values written."""
        staging_directory, guard = self.path / STAGING_DIRECTORY, self._check_replaceable(files)
        try:
            # Stage everything first, so that a full disk leaves the previous run intact.
            for name, source in files.items():
                content_hash = _stage_file(source, staging_directory / name)
                guard.record(self.path / name, content_hash, self.command)
            # results.json goes first and returns last, so it never describes a mix of two runs.
            (self.path / RESULTS_FILENAME).unlink(missing_ok=True)
            for name in sorted(files, key=lambda name: name == RESULTS_FILENAME):
                (self.path / name).parent.mkdir(parents=True, exist_ok=True)
                (staging_directory / name).replace(self.path / name)
        finally:
            shutil.rmtree(staging_directory, ignore_errors=True)
        for name in set(self._list_run_files(guard)).difference(files, self.log_names):
            self._remove_file(guard, name)

    def _remove_file(self, guard: OutputGuard, name: str) -> None:
        guard.remove(self.path / name)
        with suppress(OSError):  # stop at the first directory that is not empty
            for parent in Path(name).parents[:-1]:
                (self.path / parent).rmdir()

    def _check_replaceable(self, names: Iterable[str]) -> OutputGuard:
        """Check `names` with a new guard, since a concurrent run may have changed the manifest."""
        guard = OutputGuard(self.overwrite, self.path)
        for name in names:
            guard.check_replaceable(self.path / name, self.command)
        return guard

    def _list_run_files(self, guard: OutputGuard) -> Manifest:
        """Return the entries in the directory that a run wrote. Other commands' keys are hashes."""
        root = self.path.resolve()
        return {
            name: versions
            for name, versions in guard.get_manifest(self.path).items()
            if any(isinstance(command_key, Mapping) for _, command_key in versions)
            and not Path(name).is_absolute()
            and (root / name).resolve().is_relative_to(root)
        }

    def _migrate_manifest(self) -> None:
        """Convert the manifest of release 0.2.0. Without a valid one, files count as the user's."""
        guard, path = OutputGuard(False, self.path), self.path / FORMAT_2_MANIFEST_FILENAME
        with suppress(FileNotFoundError, ValueError, TypeError, LookupError, AttributeError):
            content = read_json(path)
            command = {name: values[-1] for name, values in (content["command"] or {}).items()}
            hashes_by_name = content["files"] | {name: [ANY_CONTENT] for name in content["logs"]}
            for name, hashes in hashes_by_name.items():
                for content_hash in hashes:
                    guard.record(self.path / name, content_hash, command)
            path.unlink()


def _stage_file(source: Path | str | bytes, path: Path) -> str:
    """Copy or write `source` to `path`, and return the file's hash."""
    path.parent.mkdir(parents=True, exist_ok=True)
    if isinstance(source, Path):
        shutil.copyfile(source, path)
    else:
        path.write_bytes(source.encode() if isinstance(source, str) else source)
    return hash_file(path)
