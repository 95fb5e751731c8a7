"""A figure that compares the rows of a table, with their intervals and published scores."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from harness.report.figures import literal_text, shorten_name
from harness.report.tables import Results, get_metric_title, list_shown_metrics

MAX_METRICS = 4
_MEASURED_STYLE = {"marker": "o", "color": "C0"}
_PUBLISHED_STYLE = {"marker": "D", "color": "C1", "fillstyle": "none", "linestyle": ""}


class PlottedRow(NamedTuple):
    """A row's name, and its scores, their intervals and its published scores by metric."""

    name: str
    values: Mapping[str, float]
    intervals: Mapping[str, Sequence[float]]
    published: Mapping[str, float] = {}


def create_results_figure(results: Results) -> Figure:
    """Compare the rows of results.json on the first test set."""
    metrics = list_shown_metrics(results, results["rows"])
    rows = [
        PlottedRow(
            row["name"], {key: row[key] for key in metrics}, row["intervals"], row["published"]
        )
        for row in results["rows"]
    ]
    return create_comparison_figure(rows, results["published_on"], " ".join(results["caveats"]))


@literal_text
def create_comparison_figure(
    rows: Sequence[PlottedRow], published_on: str = "", caption: str = ""
) -> Figure:
    """Draw one panel for each of the first `MAX_METRICS` metrics, with a line for each row."""
    metrics = list(rows[0].values)[:MAX_METRICS]
    figure = Figure(figsize=(11, 1.6 + 0.32 * len(rows)), layout="constrained")
    (panels,) = figure.subplots(1, len(metrics), sharey=True, squeeze=False)
    for axes, key in zip(panels, metrics, strict=True):
        for position, row in enumerate(rows):
            if key in row.intervals:
                axes.hlines(position, *row.intervals[key], color=_MEASURED_STYLE["color"])
            for values, style in (row.values, _MEASURED_STYLE), (row.published, _PUBLISHED_STYLE):
                if key in values:
                    axes.plot(values[key], position, **style)
        axes.set_xlabel(get_metric_title(key))
        axes.grid(alpha=0.3)
        axes.spines[["top", "right"]].set_visible(False)
    panels[0].set_yticks(range(len(rows)), [shorten_name(row.name) for row in rows])
    panels[0].set_ylim(len(rows) - 0.5, -0.5)
    has_intervals = any(row.intervals for row in rows)
    styles = {"Measured" + ", with its 95% interval over clips" * has_intervals: _MEASURED_STYLE}
    if any(row.published for row in rows):
        styles[f"Published on {shorten_name(published_on)}"] = _PUBLISHED_STYLE
    handles = [Line2D([], [], **style) for style in styles.values()]  # type: ignore[arg-type]
    figure.legend(handles, list(styles), loc="outside upper right", ncols=2, frameon=False)
    figure.supxlabel(shorten_name(caption, 170), size="small")
    return figure
