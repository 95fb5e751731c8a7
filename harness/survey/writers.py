"""Formats the events of recordings as a table, as JSON, or in a label format."""

import io
import json
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any, TextIO

from harness.audio import percent_encode_filename
from harness.errors import HarnessError, format_suggestion
from harness.registry import PluginSource, Registry
from harness.survey.context import ContextOptions, RecordingContext
from harness.survey.journal import Entry
from harness.survey.measurements import Measurements
from harness.survey.tables import DELIMITERS, Row, check_table_path, write_table, write_text_table
from harness.tables import Event, Events, LabelFormat
from harness.tables.events import COLUMNS
from harness.tables.formats.raven import write_selections

STREAM_NAME = "stdin"
CONTEXT_COLUMNS = ("site", "clock_time")
TABLE_FORMATS = ("table", "desed")
RAVEN_SUFFIX = ".selections.txt"

_RAVEN_NAMES = {
    "site": "Site",
    "clock_time": "Clock Time",
    "peak_frequency": "Peak Freq (Hz)",
    "peak_level": "Peak Level (dB)",
    "equivalent_level": "Equivalent Level (dB)",
}
_RAVEN_SEQUENCE_NAMES = ("Begin File", "Begin Path", "File Offset (s)")


def choose_format(
    name: str | None, out: Path | None, plugins: Sequence[PluginSource]
) -> tuple[str, LabelFormat | None]:
    """Return the format `name`, or else that of the extension of `out`, and its plugin.

    Tables and JSON have no plugin here, because they have more columns than `Events`.
    """
    registry = Registry.discover(plugins)
    formats: dict[str, LabelFormat] = {}
    for key in registry.registrations["label_formats"]:
        label_format = registry.create("label_formats", key, {})
        if type(label_format).write is not LabelFormat.write:
            formats[key] = label_format
    suffix = out.suffix.lower() if out else ""
    if name is not None:
        name = name if name in formats else name.lower()
    elif out and out.name.lower().endswith(RAVEN_SUFFIX):
        name = "raven"
    else:
        others = [key for key in formats if key != "desed" and suffix in formats[key].suffixes]
        name = others[0] if others and suffix not in DELIMITERS else "table"
    if name not in ("table", *formats):
        suggestion = format_suggestion(name, ["table", *formats])
        raise HarnessError(f"There is no format '{name}' that can be written. {suggestion}")
    if name not in (*TABLE_FORMATS, "json"):
        return name, formats[name]
    if out:
        check_table_path(out)
        if suffix and (suffix == ".json") != (name == "json"):
            raise HarnessError(f"--format {name} contradicts the extension of {out}.")
    return name, None


@dataclass(frozen=True, kw_only=True)
class EventWriter:
    format_name: str
    label_format: LabelFormat | None
    model_metadata: Mapping[str, Any]
    channel: int | None
    measure: bool
    calibration: float
    """The decibels to add to each level."""
    context_options: ContextOptions

    @property
    def layout(self) -> dict[str, Any]:
        """The options that change the output without changing any detection."""
        options = {"measure": self.measure, "calibration": self.calibration}
        return {"format": self.format_name, **options, "context": asdict(self.context_options)}

    def get_columns(self, entries: Iterable[Entry]) -> list[str]:
        if self.format_name == "desed":
            return list(COLUMNS)
        has_context = bool(self.context_options.site_pattern) or any(
            self._get_context(entry).start for entry in entries
        )
        measurements = Measurements._fields * self.measure
        return [*COLUMNS, "confidence", *CONTEXT_COLUMNS * has_context, *measurements]

    def generate_rows(self, entry: Entry, columns: Sequence[str]) -> Iterator[Row]:
        """Yield a row for each event, or for a recording without any, a row with its name."""
        context = self._get_context(entry) if "site" in columns else None
        for event in entry.events or [[None] * 4]:
            row = [entry.name, *event[:4]]
            if context:
                is_event = event[0] is not None
                row += [context.site, context.format_clock_time(event[0]) if is_event else None]
            if self.measure:
                measurements = Measurements(*event[4:])
                row += measurements[:3]
                row += [
                    v if v is None else round(v + self.calibration, 2) for v in measurements[3:]
                ]
            yield row[: len(columns)]

    def write_file(self, path: Path, entries: Sequence[Entry], is_combined: bool) -> None:
        """Write `entries`. With `is_combined`, a Raven table names its recordings."""
        if self.format_name in TABLE_FORMATS:
            write_table(path, *self._get_table(entries))
            return
        with path.open("w", encoding="utf-8", newline="") as stream:
            self.write(stream, entries, is_combined)

    def write(self, stream: TextIO, entries: Sequence[Entry], is_combined: bool) -> None:
        if self.format_name == "raven":
            columns = self.get_columns(entries)
            names = [_RAVEN_NAMES[column] for column in columns if column in _RAVEN_NAMES]
            selections = self._generate_selections(entries, columns, is_combined)
            write_selections(stream, selections, [*_RAVEN_SEQUENCE_NAMES * is_combined, *names])
        elif self.label_format:
            events = {e.name: e.list_events(self.channel, self.measure) for e in entries}
            self.label_format.write(stream, Events.from_clips(events))
        elif self.format_name == "json":
            columns = self.get_columns(entries)
            files = ((e.name, self.generate_rows(e, columns) if e.events else ()) for e in entries)
            self._write_json(stream, columns, files)
        else:
            write_text_table(stream, *self._get_table(entries))

    def write_live(self, stream: TextIO, events: Iterable[Event]) -> None:
        """Write and flush each event as it arrives. The lines add up to an ordinary file."""
        if self.format_name not in (*TABLE_FORMATS, "json", "audacity"):
            raise HarnessError(
                "A stream is written in the format table, desed, json or audacity; "
                f"got {self.format_name}."
            )
        event_rows = ([*event, event.confidence] for event in events)
        if self.format_name == "json":
            rows = ([STREAM_NAME, *row] for row in event_rows)
            self._write_json(stream, self.get_columns([]), [(STREAM_NAME, rows)], flush=True)
            return

        def format_events(rows: list[list[Any]]) -> str:
            text = io.StringIO()
            self.write(text, [Entry(STREAM_NAME, events=rows)], False)
            return text.getvalue()

        empty_file = format_events([])
        header = "".join(empty_file.splitlines(keepends=True)[:1])
        print(header, end="", file=stream, flush=True)
        is_empty = True
        for row in event_rows:
            print(format_events([row]).removeprefix(header), end="", file=stream, flush=True)
            is_empty = False
        if is_empty:
            stream.write(empty_file.removeprefix(header))

    def _get_context(self, entry: Entry) -> RecordingContext:
        return self.context_options.get_context(entry.name, entry.path, entry.metadata_start)

    def _get_table(self, entries: Sequence[Entry]) -> tuple[list[str], Iterator[Row]]:
        columns = self.get_columns(entries)
        return columns, (row for entry in entries for row in self.generate_rows(entry, columns))

    def _generate_selections(
        self, entries: Sequence[Entry], columns: Sequence[str], is_combined: bool
    ) -> Iterator[tuple[Event, float, list[Any]]]:
        """Raven's times count along the sequence of the recordings that the table names."""
        indices = [index for index, column in enumerate(columns) if column in _RAVEN_NAMES]
        elapsed = 0.0
        for entry in (entry for entry in entries if entry.events):
            path = Path(entry.path)
            path = path if entry.version else path.with_name(Path(entry.name).name)
            location = [entry.name, percent_encode_filename(path)]
            events = entry.list_events(self.channel, self.measure)
            for event, row in zip(events, self.generate_rows(entry, columns), strict=True):
                cells = [*location, event.onset] * is_combined + [row[index] for index in indices]
                onset, offset = round(elapsed + event.onset, 6), round(elapsed + event.offset, 6)
                yield replace(event, onset=onset, offset=offset), entry.sample_rate / 2, cells
            elapsed += entry.duration

    def _write_json(
        self,
        stream: TextIO,
        columns: Sequence[str],
        files: Iterable[tuple[str, Iterable[Row]]],
        flush: bool = False,
    ) -> None:
        """Write one line per event, so that a reader of a live stream can parse it at once."""
        encode = json.JSONEncoder(ensure_ascii=False).encode
        stream.write(f'{{"model": {encode(self.model_metadata)}, "files": {{')
        for file_index, (name, rows) in enumerate(files):
            print(f"{', ' * bool(file_index)}{encode(name)}: [", file=stream, flush=flush)
            for index, row in enumerate(rows):
                fields = zip(columns[1:], row[1:], strict=True)
                record = encode({key: value for key, value in fields if value is not None})
                print("," if index else " ", record, sep="", file=stream, flush=flush)
            stream.write("]")
        stream.write("}}\n")
