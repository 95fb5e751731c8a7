"""The contract of the plugin kind `label_formats`, and the choice of a format for a file."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from functools import cache
from io import StringIO
from os import PathLike
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TextIO

from harness.errors import HarnessError, format_suggestion
from harness.tables.events import Events
from harness.tables.label_types import LabelOptions, Labels
from harness.tables.parsing.delimited import AnyPath, UnknownFormatError

DEFAULT_FORMAT = "desed"
"""Also reads a file whose suffix no format declares."""

UNSUPPORTED_SUFFIXES = (".eaf", ".jams", ".mat", ".rttm", ".svl", ".xml")
"""Label formats without a built-in reader, whose files must not be skipped in silence."""


class LabelFormat(ABC):
    """Reads, and optionally writes, one kind of label file."""

    suffixes: tuple[str, ...] = ()
    """The extensions of its files, in lower case and with the dot."""
    priority: int = 0
    """Of the formats that match a file, the highest reads it. The built-in ones are negative."""

    def matches(self, path: Path) -> bool:
        """Return whether a file that has one of `suffixes` is in this format, by its content."""
        return True

    @abstractmethod
    def read(self, path: Path, options: LabelOptions) -> Labels:
        """Return the labels in `path`. The clip "" is the recording that it is named after."""

    def read_many(
        self, paths: Sequence[Path], options: LabelOptions
    ) -> dict[Path, Labels | HarnessError]:
        """Return each file's labels or error. Override it to make one choice for all files."""
        results: dict[Path, Labels | HarnessError] = {}
        for path in paths:
            try:
                results[path] = self.read(path, options)
            except HarnessError as error:
                results[path] = error
        return results

    def write(self, stream: TextIO, events: Events) -> None:
        """Write `events` to `stream`. A format that is only read does not define it."""
        raise HarnessError(f"{type(self).__name__} reads labels, but cannot write them.")


@cache
def load_formats() -> dict[str, LabelFormat]:
    """Return every installed label format by name."""
    from harness.registry import Registry  # imports pydantic

    registry = Registry.discover()
    names = list(registry.registrations["label_formats"])
    return {name: registry.create("label_formats", name, {}) for name in names}


def list_label_suffixes() -> set[str]:
    """Return the extensions of the files that may hold labels."""
    return set(UNSUPPORTED_SUFFIXES).union(*(f.suffixes for f in load_formats().values()))


def choose_format(path: Path) -> str:
    """Return the name of the format that reads `path`."""
    suffix, formats = path.suffix.lower(), load_formats()
    candidates = [name for name in formats if suffix in formats[name].suffixes]
    if not candidates and suffix in UNSUPPORTED_SUFFIXES:
        raise UnknownFormatError(
            f"{path}: {path.suffix} files are not supported. Export the labels as a table, or "
            "install a plugin for the format."
        )
    if not candidates:
        return DEFAULT_FORMAT
    priorities = {n: formats[n].priority for n in candidates if formats[n].matches(path)}
    best = [name for name in priorities if priorities[name] == max(priorities.values())]
    if not best:
        raise UnknownFormatError(f"{path} is not in the format {' or '.join(candidates)}.")
    if len(best) > 1:
        raise HarnessError(f"{path} matches the formats {' and '.join(best)}. Uninstall one.")
    return best[0]


def write_events(
    target: AnyPath | TextIO, events: Events, format_name: str = DEFAULT_FORMAT
) -> None:
    """Write `events` to a path or stream, by default as DESED's four columns with exact times."""
    formats = load_formats()
    if format_name not in formats:
        suggestion = format_suggestion(format_name, formats)
        raise HarnessError(f"There is no label format '{format_name}'. {suggestion}")
    if isinstance(target, str | PathLike):
        text = StringIO()  # A format that cannot write must not truncate the file.
        formats[format_name].write(text, events)
        Path(target).write_text(text.getvalue(), "utf-8", newline="")
    else:
        formats[format_name].write(target, events)


def check_label_format(label_format: LabelFormat) -> None:
    """Raise AssertionError unless it has valid suffixes, and reads back what it writes."""
    suffixes = label_format.suffixes
    is_valid = suffixes and all(s.startswith(".") and s[1:] and s == s.lower() for s in suffixes)
    assert is_valid, "`suffixes` must be a tuple of lower-case extensions with their dots."
    if type(label_format).write is LabelFormat.write:
        return
    expected = [(1.0, 2.5, "wren"), (4.0, 5.0, "owl")]
    with TemporaryDirectory() as directory:
        path = Path(directory, f"a{suffixes[0]}")
        with path.open("w", encoding="utf-8", newline="") as stream:
            label_format.write(stream, Events.from_clips({"a": expected}))
        assert label_format.matches(path), "`matches` must accept what `write` writes."
        events = label_format.read(path, LabelOptions()).events
    assert events and [*events.by_clip().values()] == [expected], "`read` must invert `write`."
