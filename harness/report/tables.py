"""Format the content of results.json for the terminal, Markdown and CSV."""

import csv
import io
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from rich import box
from rich.cells import cell_len
from rich.console import Console
from rich.table import Table as RichTable
from rich.text import Text

from harness.report.terminal import escape_text
from harness.tables.parsing.escaping import escape_cell

Results = Mapping[str, Any]

TERMINAL_WIDTH = 100
_MIN_NAME_WIDTH = 24
_COLUMN_GAP = 2

_TITLES = {
    **{
        f"{kind}_{statistic.lower()}": f"{kind.title()} {statistic}"
        for kind in ("event", "segment", "intersection", "tag")
        for statistic in ("F1", "precision", "recall")
    },
    "event_error_rate": "Error rate",
    "psds": "PSDS",
    "psds_cross_trigger": "PSDS cross-trigger",
    "psds_macro": "PSDS macro",
    "psds1": "PSDS1",
    "psds2": "PSDS2",
    "psds1_exact": "Exact PSDS1",
    "psds2_exact": "Exact PSDS2",
    "tag_map": "Tag mAP",
}


class Cell(NamedTuple):
    text: str
    interval: str = ""
    is_best: bool = False

    @property
    def lines(self) -> list[str]:
        return [line for line in (self.text, self.interval) if line]

    def __str__(self) -> str:
        return f"{self.text} ({self.interval})" if self.interval else self.text


@dataclass(frozen=True)
class ScoreTable:
    """The scores on the test set `test`, as text. Column 0 has the row names."""

    test: str
    header: list[str]
    rows: list[list[Cell]]
    measured_columns: range
    """The columns of scores that this run measured. The others are descriptive or published."""


def get_metric_title(key: str) -> str:
    return _TITLES.get(key, key)


def list_shown_metrics(results: Results, rows: Sequence[Results]) -> list[str]:
    """Return the keys of the metrics in the table of `rows`, in column order."""
    keys = _collect_keys(rows, "per_seed")
    return [key for key in results["shown"] if key in keys] or keys


def iterate_test_rows(results: Results) -> Iterator[tuple[str, list[Results]]]:
    """Yield each test set's name and rows. Published scores belong to the first test set."""
    first, *others = results["data"]["tests"]
    yield first, results["rows"]
    for name in others:
        yield name, [{**row, "published": {}, **row["tests"][name]} for row in results["rows"]]


def build_tables(results: Results) -> list[ScoreTable]:
    """Return one table for each test set."""
    tables = []
    for test, rows in iterate_test_rows(results):
        columns, published = _collect_keys(rows, "columns"), _collect_keys(rows, "published")
        metrics = list_shown_metrics(results, rows)
        header = ["Model", *columns, *map(get_metric_title, metrics)]
        measured_columns = range(1 + len(columns), len(header))
        header += [
            f"{get_metric_title(key)}, published on {results['published_on']}" for key in published
        ]
        best = {key: _find_best_score(results, rows, key) for key in metrics}
        cells = [
            [
                Cell(row["name"] + " †" * row["external_data"]),
                *(_format_descriptor(row["columns"].get(key)) for key in columns),
                *(_format_score(row, key, best[key]) for key in metrics),
                *(_format_published(row["published"].get(key)) for key in published),
            ]
            for row in rows
        ]
        tables.append(ScoreTable(test, header, cells, measured_columns))
    return tables


def format_legend(results: Results, *, has_published: bool = True) -> str:
    """Return the sentences that explain the tables' averages, criteria and symbols."""
    rows, sentences = results["rows"], _describe_criteria(results)
    if any(row["intervals"] for row in rows):
        sentences.append("The ranges are 95% bootstrap intervals over the test set.")
    seed_count = len(results["seeds"])
    if seed_count > 1:
        sentences.append(
            f"Each score is the mean ± the standard deviation over {seed_count} seeds."
        )
    if has_published and any(row["published"] for row in rows):
        source = results["published_on"]
        sentences.append(f"The columns on {source} are published scores, not measured here.")
    if any(row["external_data"] for row in rows):
        sentences.append("† depends on a model trained on external data.")
    return " ".join(sentences)


def format_terminal(results: Results) -> str:
    """Return the tables as plain text of at most `TERMINAL_WIDTH` columns.

    A table that is too wide keeps only its measured scores, split over several tables if needed.
    """
    buffer = io.StringIO()
    console = Console(file=buffer, width=TERMINAL_WIDTH, color_system=None, force_jupyter=False)

    def make_text(text: str) -> Text:
        return Text(escape_text(" ".join(text.split())))

    is_complete = True
    for table in build_tables(results):
        console.print(make_text(format_caption(results, table)))
        column_groups = _group_columns(table, range(1, len(table.header)))
        if len(column_groups) > 1:
            column_groups = _group_columns(table, table.measured_columns)
            is_complete &= len(table.measured_columns) == len(table.header) - 1
        for group in column_groups:
            rendered = RichTable(
                box=box.SIMPLE_HEAD, padding=(0, 0, 0, 1), pad_edge=False, show_edge=False
            )
            rendered.add_column(make_text(table.header[0]), overflow="fold")
            for column, width in group.items():
                title = make_text(table.header[column])
                rendered.add_column(title, width=width, justify="right", overflow="fold")
            for row in table.rows:
                cells = (row[column] for column in (0, *group))
                rendered.add_row(*(Text("\n").join(map(make_text, c.lines)) for c in cells))
            console.print("", rendered, "")
    omission = "" if is_complete else " table.md has further columns."
    for paragraph in (
        format_legend(results, has_published=is_complete) + omission,
        results["note"],
    ):
        console.print(make_text(paragraph))
    return "\n".join(line.rstrip() for line in buffer.getvalue().rstrip().splitlines()) + "\n"


def format_markdown(results: Results) -> str:
    parts = []
    for table in build_tables(results):
        texts = [table.header, *(list(map(str, row)) for row in table.rows)]
        rows = [list(map(_escape_markdown, row)) for row in texts]
        widths = [max(3, *map(len, column)) for column in zip(*rows, strict=True)]
        rows.insert(1, ["-" * width for width in widths])
        lines = ("| " + " | ".join(map(str.ljust, row, widths)) + " |" for row in rows)
        parts += [_escape_markdown(format_caption(results, table)), "\n".join(lines)]
    parts += map(_escape_markdown, (format_legend(results), results["note"]))
    return "\n\n".join(filter(None, parts)) + "\n"


def format_csv(results: Results) -> str:
    """Return one line for each row and test set, with unrounded numbers."""
    note = " ".join([*results["caveats"], *_describe_criteria(results), results["note"]]).strip()
    records = []
    for test, rows in iterate_test_rows(results):
        for row in rows:
            record = {"name": row["name"], **row["columns"], "test_set": test}
            for key in row["per_seed"]:
                record[key] = row[key]
                if key in row["intervals"]:
                    record[f"{key}_low"], record[f"{key}_high"] = row["intervals"][key]
                if key in row["spread"]:
                    record[f"{key}_sd"] = row["spread"][key]
            for key, value in row["published"].items():
                record[f"published {key} on {results['published_on']}"] = value
            record["external_data"] = row["external_data"]
            records.append({**record, "scale": results["scale"], "note": note})
    names = list(dict.fromkeys(name for record in records for name in record))
    buffer = io.StringIO()
    writer = csv.writer(buffer)
    for line in [names, *([record.get(name) for name in names] for record in records)]:
        writer.writerow(escape_cell(cell) if isinstance(cell, str) else cell for cell in line)
    return buffer.getvalue()


def _collect_keys(rows: Sequence[Results], field: str) -> list[str]:
    return list(dict.fromkeys(key for row in rows for key in row[field]))


def _describe_criteria(results: Results) -> list[str]:
    """Return a sentence on the average and the criterion of each shown precision, recall or F1."""
    sentences = {}
    for _, rows in iterate_test_rows(results):
        for key in list_shown_metrics(results, rows):
            if key in rows[0]["counts"]:
                average = results["metrics"][key]["options"].get("average", "macro")
                criterion = rows[0]["counts"][key]["criterion"]
                sentences[key] = (
                    f"{get_metric_title(key)} is {average}-averaged over classes, and matches "
                    f"{criterion}."
                )
    return list(sentences.values())


def _format_descriptor(value: object) -> Cell:
    if isinstance(value, bool):
        return Cell("✓" if value else "")
    return Cell("–" if value is None else str(value))


def _find_best_score(results: Results, rows: Sequence[Results], key: str) -> float:
    values = [round(row[key], 3) for row in rows]
    return min(values) if key in results.get("lower_is_better", ()) else max(values)


def _format_score(row: Results, key: str, best: float) -> Cell:
    std = f" ± {row['spread'][key]:.3f}" if key in row["spread"] else ""
    interval = "{:.3f}–{:.3f}".format(*row["intervals"][key]) if key in row["intervals"] else ""
    return Cell(f"{row[key]:.3f}{std}", interval, round(row[key], 3) == best)


def _format_published(value: float | None) -> Cell:
    return Cell("–" if value is None else f"{value:.3f}")


def format_caption(results: Results, table: ScoreTable) -> str:
    return f"{results['recipe']}, on {table.test}. {' '.join(results['caveats'])}"


def _group_columns(table: ScoreTable, columns: range) -> list[dict[int, int]]:
    """Split `columns` into groups `{column: width}` that each fit a terminal beside the names."""
    names = [table.header[0], *(row[0].text for row in table.rows)]
    name_width = max(cell_len(escape_text(name)) for name in names)
    available_width = TERMINAL_WIDTH - min(name_width, _MIN_NAME_WIDTH)
    groups: list[dict[int, int]] = [{}]
    for column in columns:
        texts = [
            *table.header[column].split(),
            *(text for row in table.rows for text in row[column].lines),
        ]
        width = min(max(map(cell_len, texts)), _MIN_NAME_WIDTH)
        if sum(other + _COLUMN_GAP for other in (*groups[-1].values(), width)) > available_width:
            groups.append({})
        groups[-1][column] = width
    return groups


def _escape_markdown(text: str) -> str:
    return re.sub(r"([\\`*\[\]<>|&~$#]|\b_|_\b)", r"\\\1", " ".join(text.split()))
