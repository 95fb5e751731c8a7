"""Tables of precision, recall and counts, for the terminal and the report."""

from collections.abc import Mapping

from harness.scoring.analysis.counts import STATISTICS, Counts, CountSummary

COUNT_HEADER = ("precision", "recall", "F1", "TP", "FP", "FN")


def format_count_cells(values: Mapping[str, float]) -> list[str]:
    """Return the cells under `COUNT_HEADER` for one class or average of a `CountSummary`."""
    statistics = [f"{values[key]:.3f}" for key in STATISTICS]
    # A mean over seeds can be fractional, and a macro average has no counts.
    counts = [f"{values[key]:.1f}" if key in values else "" for key in Counts._fields]
    return [*statistics, *(count.removesuffix(".0") for count in counts)]


def build_count_rows(summary: CountSummary) -> list[list[str]]:
    """Return a header, one row per class, and the macro and micro averages."""
    rows = [["class", *COUNT_HEADER]]
    for name, values in sorted(summary["per_class"].items()):
        cells = format_count_cells(values)
        if not values["true_positives"] + values["false_negatives"]:
            name, cells[1:3] = f"{name} (not in macro)", ["–", "–"]
        rows.append([name, *cells])
    averages = ([f"{key} average", *format_count_cells(summary[key])] for key in ("macro", "micro"))
    return [*rows, *averages]
