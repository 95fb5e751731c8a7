"""A training run's losses, learning rate and validation scores, as a CSV file and a curve."""

import csv
import math
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from statistics import fmean

MAX_CURVE_POINTS = 200

MetricsRow = dict[str, float]
"""Values by column name. Every row has `step`; only a validation step has `select_*` scores."""


class MetricsLog:
    """A CSV file that other processes can read while rows are appended to it."""

    def __init__(self, path: Path, rows: Iterable[MetricsRow] = ()) -> None:
        """Replace `path` by `rows`. Resuming thereby drops what was logged after the checkpoint."""
        self.path, self.rows = path, list(rows)
        self._rewrite()

    def append(self, row: MetricsRow) -> None:
        self.rows.append(row)
        if row.keys() <= set(self.columns):
            with self.path.open("a", encoding="utf-8", newline="") as file:
                csv.DictWriter(file, self.columns).writerow(_format_row(row))
        else:
            self._rewrite()

    def _rewrite(self) -> None:
        self.columns = list(dict.fromkeys(name for row in self.rows for name in row))
        # In place, as Windows cannot replace a file that a reader has open.
        with self.path.open("w", encoding="utf-8", newline="") as file:
            if self.rows:
                writer = csv.DictWriter(file, self.columns)
                writer.writeheader()
                writer.writerows(map(_format_row, self.rows))


def _format_row(row: MetricsRow) -> dict[str, str]:
    return {name: str(value) if name == "step" else f"{value:.6g}" for name, value in row.items()}


def parse_metrics(lines: Iterable[str]) -> list[MetricsRow]:
    """Parse the header and rows of a metrics log. Empty cells are omitted."""
    return [
        {name: float(cell) for name, cell in row.items() if cell} for row in csv.DictReader(lines)
    ]


def average_losses(losses: Mapping[str, Sequence[float]]) -> MetricsRow:
    """Return the mean of each named loss as `loss_<name>`, and their sum as `loss`."""
    means = {f"loss_{name}": sum(values) / len(values) for name, values in losses.items()}
    return {"loss": sum(means.values()), **means}


def compute_loss_curve(rows: Sequence[MetricsRow]) -> list[MetricsRow]:
    """Return `step` and `loss` of at most `MAX_CURVE_POINTS` points, by averaging adjacent rows."""
    bin_size = math.ceil(len(rows) / MAX_CURVE_POINTS)
    bins = [rows[start : start + bin_size] for start in range(0, len(rows), bin_size)]
    return [
        {"step": bin_rows[-1]["step"], "loss": fmean(row["loss"] for row in bin_rows)}
        for bin_rows in bins
    ]
