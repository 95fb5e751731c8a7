"""The results of every recording behind one output of `predict`, in a hidden directory.

`state.json` is replaced atomically. Each worker appends its finished recordings to a file of its
own, which needs no lock on a shared file system, and `Journal.collect` merges those files.
"""

import json
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from harness.storage.files import atomic_write, read_versioned_json
from harness.tables import Event

FORMAT = 1
STATE_FILENAME = "state.json"
NEXT_STATE_FILENAME = "next_state.json"
STAGED_STEM = "staged"
JOURNAL_SUFFIX = ".journal"

EventRow = list[Any]
"""The onset, offset, event_label and confidence of an event, and then any `Measurements`."""


@dataclass
class Entry:
    """One recording's identity and results."""

    name: str
    path: str = ""
    version: list[int] | None = None
    """The file's `FileVersion`, or None if another recording has taken its path."""
    size: int = 0
    content_hash: str = ""
    head_hash: str = ""
    excerpt_hash: str = ""
    metadata_start: str | None = None
    """The start time in the file's metadata, in ISO 8601."""
    duration: float = 0.0
    sample_rate: int = 0
    events: list[EventRow] = field(default_factory=list)
    is_measured: bool = False
    extra_files: dict[str, list[str]] = field(default_factory=dict)
    """The suffixes of its frame scores and plots, by `ExtraOutput.key`."""
    written_name: str | None = None
    """Its name in the output, or None if the output does not have it yet."""
    outdated_events: list[EventRow] | None = None
    """The events in the output, if the recording was processed again since."""

    @property
    def is_written(self) -> bool:
        return self.written_name == self.name and self.outdated_events is None

    def mark_written(self) -> None:
        self.written_name, self.outdated_events = self.name, None

    def list_events(self, channel: int | None, with_bounds: bool) -> list[Event]:
        """Return the events, with their measured frequency bounds if `with_bounds`."""
        stop = 6 if with_bounds else 4
        return [Event(row[0], row[1], row[2], row[3], channel, *row[4:stop]) for row in self.events]


@dataclass
class Journal:
    directory: Path
    settings_key: str = ""
    """A hash of the model, the thresholds and the channel."""
    identifier: str = field(default_factory=lambda: uuid.uuid4().hex)
    """The command key of its table, which no other journal may replace."""
    classes: list[str] = field(default_factory=list)
    layout: dict[str, Any] = field(default_factory=dict)
    """The options that the output was last written with."""
    entries: dict[str, Entry] = field(default_factory=dict)

    @staticmethod
    def load(directory: Path) -> "Journal":
        """Return the journal in `directory`, or an empty one. Complete or undo any `commit`."""
        staged_paths = list(directory.glob(f"{STAGED_STEM}*"))
        next_state = directory / NEXT_STATE_FILENAME
        if next_state.exists() and not staged_paths:
            next_state.replace(directory / STATE_FILENAME)
        for path in next_state, *staged_paths:
            path.unlink(missing_ok=True)
        if not (directory / STATE_FILENAME).exists():
            return Journal(directory)
        state = read_versioned_json(directory / STATE_FILENAME, FORMAT)
        del state["format"]
        state["entries"] = {fields["name"]: Entry(**fields) for fields in state["entries"]}
        return Journal(directory, **state)

    def save(self, filename: str = STATE_FILENAME) -> None:
        state = {**vars(self), "entries": list(map(vars, self.entries.values())), "format": FORMAT}
        del state["directory"]
        with atomic_write(self.directory / filename) as temporary:
            temporary.write_text(json.dumps(state), "utf-8")

    def get_staged_path(self, table: Path) -> Path:
        """Return the path at which to write the next version of `table`, before `commit`."""
        return self.directory / f"{STAGED_STEM}{table.suffix}"

    @contextmanager
    def commit(self) -> Iterator[None]:
        """Save the journal if and only if the block renames the staged table, even if killed."""
        self.save(NEXT_STATE_FILENAME)
        yield
        (self.directory / NEXT_STATE_FILENAME).replace(self.directory / STATE_FILENAME)

    def get_log_path(self) -> Path:
        """Return a new path for a worker to pass to `append_record`."""
        return self.directory / f"{self.identifier}.{uuid.uuid4().hex}.jsonl"

    def collect(self) -> tuple[dict[str, str], list[str]]:
        """Merge the workers' logs. Return their error messages by recording, and their notes."""
        errors, notes = {}, []
        log_paths = sorted(self.directory.glob(f"{self.identifier}.*.jsonl"))
        for path in log_paths:
            for record in read_records(path):
                notes += record["notes"]
                if "error" in record:
                    errors[record["name"]] = record["error"]
                else:
                    self._add_entry(Entry(**record["entry"]))
        if log_paths:
            self.save()
        for path in log_paths:
            path.unlink()
        return errors, notes

    def _add_entry(self, entry: Entry) -> None:
        previous = self.entries.get(entry.name)
        if previous and previous.written_name is not None:
            entry.written_name = previous.written_name
            is_outdated = previous.outdated_events is not None
            entry.outdated_events = previous.outdated_events if is_outdated else previous.events
        self.entries[entry.name] = entry


def get_table_journal_directory(table: Path) -> Path:
    return table.with_name(f".{table.name}{JOURNAL_SUFFIX}")


def append_record(path: Path, record: dict[str, Any]) -> None:
    """Append a recording's `name`, its `notes`, and its `entry` or `error`."""
    with path.open("a", encoding="utf-8") as file:
        file.write(f"\n{json.dumps(record)}")


def read_records(path: Path) -> Iterator[dict[str, Any]]:
    with suppress(FileNotFoundError), path.open("rb") as file:
        for line in file:
            with suppress(ValueError):  # an interruption may have truncated a line
                yield json.loads(line)
