"""A table of a reviewer's verdicts, which the user may also edit."""

import os
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import BaseModel, ConfigDict, Field, ValidationError, model_validator

from harness.audio.paths import match_recordings
from harness.errors import HarnessError
from harness.experiment.locks import create_lock
from harness.storage.files import atomic_write
from harness.tables.clip_tables import read_table
from harness.tables.names import get_spelling_key
from harness.tables.parsing.escaping import escape_cell, escape_filename, write_delimited
from harness.tables.row_filters import parse_verdicts
from harness.tables.table_rows import parse_times

COLUMNS = ("filename", "onset", "offset", "event_label", "verdict")
TIME_DECIMALS = 6

VerdictKey = tuple[str, float, float, str]


class Verdict(BaseModel):
    """A reviewer's answer to whether a span of a recording is an event of a class."""

    model_config = ConfigDict(frozen=True, allow_inf_nan=False, str_strip_whitespace=True)

    filename: Annotated[str, Field(min_length=1)]
    onset: Annotated[float, Field(ge=0)]
    offset: float
    event_label: Annotated[str, Field(min_length=1)]
    verdict: Literal["yes", "no", "unsure", ""]
    """Empty in a row that the user has listed but not yet reviewed."""
    other_cells: dict[str, str] = {}
    """The row's cells in columns that the user has added, by column name."""

    @model_validator(mode="after")
    def _check_order(self) -> Self:
        if self.offset < self.onset:
            raise ValueError(f"the offset {self.offset:g} precedes the onset {self.onset:g}")
        return self

    @classmethod
    def parse(cls, fields: Mapping[str, Any], location: str = "A verdict") -> Self:
        """Validate `fields`, and raise `HarnessError` that begins with `location`."""
        try:
            return cls.model_validate(fields)
        except ValidationError as error:
            first = error.errors()[0]
            column = "".join(f"{name} {first['input']!r:.60}: " for name in first["loc"][:1])
            raise HarnessError(f"{location}: {column}{first['msg']}.") from None

    @property
    def key(self) -> VerdictKey:
        return get_verdict_key(self.filename, self.onset, self.offset, self.event_label)


def get_verdict_key(filename: str, onset: float, offset: float, label: str) -> VerdictKey:
    """Return what identifies a verdict. A later verdict replaces one with the same key."""
    return filename, round(onset, TIME_DECIMALS), round(offset, TIME_DECIMALS), label


def read_verdicts(path: Path) -> list[Verdict]:
    """Return the last verdict of each key in `path`, or none if it does not exist or is empty."""
    if not path.exists() or not path.stat().st_size:
        return []
    roles = ["filename", "onset", "offset", "label", "verdict"]
    table, columns = read_table(path, roles, {"verdict": "verdict"})
    indices = [columns.get(role) for role in roles]
    other_columns = {name: i for i, name in enumerate(table.names) if i not in indices}
    onsets, offsets = (times.tolist() for times in parse_times(table, columns))
    filenames, labels = (table.get_names(columns.get(role)) for role in ("filename", "label"))
    cells = table.get_cells(columns.get("verdict"))
    words = parse_verdicts(table, columns.get("verdict"), table.lines)
    words = [word if cell else "" for word, cell in zip(words, cells, strict=True)]
    verdicts = {}
    for row, values in enumerate(zip(filenames, onsets, offsets, labels, words, strict=True)):
        other_cells = {name: table.rows[row][index] for name, index in other_columns.items()}
        fields = {**dict(zip(COLUMNS, values, strict=True)), "other_cells": other_cells}
        verdict = Verdict.parse(fields, f"{path}, line {table.lines[row]}")
        verdicts[verdict.key] = verdict
    return list(verdicts.values())


def resolve_verdicts(
    verdicts: list[Verdict], recordings: Mapping[str, Path], classes: Iterable[str]
) -> list[Verdict]:
    """Return the given `verdicts` on `recordings`, spelled as in `recordings` and `classes`."""
    filenames = match_recordings([verdict.filename for verdict in verdicts], recordings)
    labels = {get_spelling_key(label): label for label in classes}
    resolved = {}
    for verdict in verdicts:
        if verdict.verdict and verdict.filename in filenames:
            label = labels.setdefault(get_spelling_key(verdict.event_label), verdict.event_label)
            names = {"filename": filenames[verdict.filename], "event_label": label}
            renamed = verdict.model_copy(update=names)
            resolved[renamed.key] = renamed
    return list(resolved.values())


def update_verdicts(
    path: Path, add: Iterable[Verdict], remove: Iterable[Verdict] = ()
) -> list[Verdict]:
    """Change the table at `path` atomically and durably. Return the replaced verdicts."""
    with create_lock(path.with_name(f".{path.name}.lock")):
        verdicts = {verdict.key: verdict for verdict in read_verdicts(path)}
        for verdict in remove:
            verdicts.pop(verdict.key, None)
        replaced = []
        for verdict in add:
            if verdict.key in verdicts:
                replaced.append(verdicts.pop(verdict.key))
                verdict = replaced[-1].model_copy(update={"verdict": verdict.verdict})
            verdicts[verdict.key] = verdict
        _write_verdicts(path, list(verdicts.values()))
    return replaced


def _write_verdicts(path: Path, verdicts: list[Verdict]) -> None:
    other_names = dict.fromkeys(name for verdict in verdicts for name in verdict.other_cells)
    with atomic_write(path) as temporary, temporary.open("w", encoding="utf-8", newline="") as file:
        rows: list[list[object]] = [[*COLUMNS, *other_names]]
        for verdict in verdicts:
            filename, onset, offset, label = verdict.key
            cells = [escape_filename(filename), onset, offset, escape_cell(label), verdict.verdict]
            rows.append(cells + [verdict.other_cells.get(name, "") for name in other_names])
        write_delimited(file, rows, "\t")
        file.flush()
        os.fsync(file.fileno())
