"""Where `predict` writes events: one file, a directory with a file per recording, or a stream."""

import logging
from abc import ABC, abstractmethod
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import TextIO

from harness.errors import HarnessError
from harness.storage.files import atomic_write
from harness.storage.provenance import OutputGuard
from harness.survey.edited_tables import merge_into_table, warn_of_conflicts
from harness.survey.journal import JOURNAL_SUFFIX, Entry, Journal, get_table_journal_directory
from harness.survey.writers import RAVEN_SUFFIX, EventWriter
from harness.tables.file_names import DETECTIONS

logger = logging.getLogger(__name__)


def replace_suffix(name: str, suffix: str) -> str:
    """Return a name such as `site/a.wav` with `suffix` in place of its extension."""
    return f"{Path(name).with_suffix('').as_posix()}{suffix}"


@dataclass
class Destination(ABC):
    writer: EventWriter
    guard: OutputGuard

    def get_journal_directory(self, settings_key: str) -> Path | None:
        """Return the directory of the journal, or None if results do not accumulate."""
        return None

    def get_path(self, name: str) -> Path | None:
        """Return the file that holds the events of the recording `name`."""
        return None

    def is_deleted(self) -> bool:
        """Return whether the user has removed the output, and so the journal's earlier rows."""
        return False

    def check(self, journal: Journal, names: Iterable[str]) -> None:
        """Raise `HarnessError`, before any work, if the events of `names` cannot be written."""
        paths = dict.fromkeys(map(self.get_path, names))
        for path in filter(None, paths):
            if not self.guard.is_edited(path, journal.identifier):
                self.guard.check_replaceable(path, journal.identifier)

    def rename(self, old_name: str, new_name: str) -> None:  # noqa: B027
        """Follow a change of a recording's name, if its events have a file of their own."""

    @abstractmethod
    def write(self, journal: Journal, names: Iterable[str]) -> None:
        """Bring the output up to date with `journal`. `names` are the command's recordings."""


@dataclass
class StreamDestination(Destination):
    stream: TextIO | None

    def check(self, journal: Journal, names: Iterable[str]) -> None:
        _check_recording_count(self.writer, set(names))

    def write(self, journal: Journal, names: Iterable[str]) -> None:
        entries = [journal.entries[name] for name in names if name in journal.entries]
        if self.stream and entries:
            self.writer.write(self.stream, entries, len(entries) > 1)


@dataclass
class FileDestination(Destination):
    path: Path

    def get_journal_directory(self, settings_key: str) -> Path:
        return get_table_journal_directory(self.path)

    def get_path(self, name: str) -> Path:
        return self.path

    def is_deleted(self) -> bool:
        return not self.path.exists()

    def check(self, journal: Journal, names: Iterable[str]) -> None:
        _check_recording_count(self.writer, {*names, *journal.entries})
        super().check(journal, [""])

    def write(self, journal: Journal, names: Iterable[str]) -> None:
        entries = _sort_entries(journal)
        has_same_layout = journal.layout == self.writer.layout
        is_current = has_same_layout and all(entry.is_written for entry in entries)
        if not entries or (is_current and self.path.exists() and not self.guard.overwrite):
            return
        staged = journal.get_staged_path(self.path)
        if not self.guard.is_edited(self.path, journal.identifier):
            with atomic_write(staged) as temporary:
                self.writer.write_file(temporary, entries, is_combined=True)
            for entry in entries:
                entry.mark_written()
            journal.layout = self.writer.layout
            with journal.commit():
                self.guard.publish(staged, self.path, journal.identifier)
        elif has_same_layout and merge_into_table(self.path, staged, entries, self.writer):
            with journal.commit():
                staged.replace(self.path)
        else:
            new_path = self.path.with_stem(f"{self.path.stem}.new")
            with self.guard.write(new_path, journal.identifier) as temporary:
                self.writer.write_file(temporary, entries, is_combined=True)
            logger.warning(
                f"{self.path} has been edited, and is unchanged. All results, without those "
                f"edits, are in {new_path}."
            )


@dataclass
class DirectoryDestination(Destination):
    directory: Path
    suffix: str

    def get_journal_directory(self, settings_key: str) -> Path:
        return self.directory / f".{self.writer.format_name}-{settings_key}{JOURNAL_SUFFIX}"

    def get_path(self, name: str) -> Path:
        return self.directory / replace_suffix(name, f"{DETECTIONS}{self.suffix}")

    def rename(self, old_name: str, new_name: str) -> None:
        self.guard.move(self.get_path(old_name), self.get_path(new_name))

    def write(self, journal: Journal, names: Iterable[str]) -> None:
        is_stale = self.guard.overwrite or journal.layout != self.writer.layout
        requested_names, conflicts = set(names), []
        for entry in _sort_entries(journal):
            path = self.get_path(entry.name)
            if entry.is_written:
                needs_writing = is_stale if path.exists() else entry.name in requested_names
                if not needs_writing:
                    continue
            if not self.guard.is_edited(path, journal.identifier):
                with self.guard.write(path, journal.identifier) as temporary:
                    self.writer.write_file(temporary, [entry], is_combined=False)
            elif is_stale or entry.outdated_events is not None:
                conflicts.append(entry.name)
            entry.mark_written()
        journal.layout = self.writer.layout
        journal.save()
        warn_of_conflicts(conflicts)


def create_destination(
    out: Path | TextIO | None, writer: EventWriter, guard: OutputGuard
) -> Destination:
    """A label format writes one file if `out` has its extension, and otherwise a directory."""
    if not isinstance(out, Path):
        return StreamDestination(writer, guard, out)
    suffix = writer.label_format and writer.label_format.suffixes[0]
    if not suffix or out.suffix.lower() == suffix:
        return FileDestination(writer, guard, out)
    if out.is_file():
        raise HarnessError(
            f"For the {writer.format_name} format, --out must be a directory or end in {suffix}; "
            f"{out} is another file."
        )
    is_raven = writer.format_name == "raven"
    return DirectoryDestination(writer, guard, out, RAVEN_SUFFIX if is_raven else suffix)


def _sort_entries(journal: Journal) -> list[Entry]:
    return sorted(journal.entries.values(), key=lambda entry: entry.name.split("/"))


def _check_recording_count(writer: EventWriter, names: set[str]) -> None:
    if writer.format_name == "audacity" and len(names) > 1:
        raise HarnessError(
            "The audacity format has one file per recording. Give --out a directory."
        )
