"""Plots of one system's errors, all counted under one matching criterion."""

import numpy as np
from matplotlib.colors import PowerNorm
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from harness.report.figures import literal_text, shorten_name
from harness.scoring import CountMetric, EventF1, Output, Truth, compute_precision_recall_curves
from harness.scoring.analysis.verdicts import Verdicts, compute_timing_errors
from harness.scoring.arrays import Floats, Indices

MAX_BAR_CLASSES = 40
MAX_MATRIX_CLASSES = 25
MAX_CURVE_CLASSES = 20

_WIDTH_INCHES = 11
_CURVES_PER_ROW = 5
_TIMING_AXIS_COLLARS = 4
_TIMING_QUANTILE = 0.9
"""The timing axis spans that many collars each way, or without a collar this fraction of errors."""


@literal_text
def create_errors_figure(verdicts: Verdicts, metric: CountMetric) -> Figure:
    """Plot each class's false negatives and false positives, stacked by cause."""
    classes, labels = verdicts.events.classes, verdicts.events.label
    error_counts = np.bincount(labels, verdicts.verdict != "true_positive", len(classes))
    shown = _select_classes(error_counts, MAX_BAR_CLASSES)
    rows = np.arange(len(shown))
    figure = Figure(figsize=(_WIDTH_INCHES, 1.8 + 0.28 * len(shown)), layout="constrained")
    panels = figure.subplots(1, 2, sharey=True)
    kinds = {
        "false_negative": ("False negatives", "deletion"),
        "false_positive": ("False positives", "insertion"),
    }
    for axes, (verdict, (title, last_cause)) in zip(panels, kinds.items(), strict=True):
        totals = np.zeros(len(shown))
        for cause, colour in (("timing", "C0"), ("confusion", "C1"), (last_cause, "0.6")):
            is_counted = (verdicts.verdict == verdict) & (verdicts.cause == cause)
            counts = np.bincount(labels, is_counted, len(classes))[shown]
            bars = axes.barh(rows, counts, left=totals, color=colour, label=cause)
            totals = totals + counts
        texts = [f"{total:.0f}" for total in totals]
        if verdict == "false_negative":
            reference_counts = totals + verdicts.true_positive_counts[shown]
            texts = list(map("{} of {:.0f}".format, texts, reference_counts))
        axes.bar_label(bars, texts, padding=3, size="small")
        axes.set_title(title, loc="left")
        axes.set_xlim(0, 1.25 * totals.max(initial=1))
        axes.legend(loc="lower right", bbox_to_anchor=(1, 1), ncols=3, frameon=False, fontsize=8)
        axes.xaxis.set_major_locator(MaxNLocator(5, integer=True))
        axes.spines[["top", "right"]].set_visible(False)
    panels[0].set_yticks(rows, [shorten_name(classes[label]) for label in shown])
    panels[0].invert_yaxis()
    _add_caption(figure, metric, len(shown), len(classes), "errors")
    return figure


@literal_text
def create_confusion_figure(verdicts: Verdicts, metric: CountMetric) -> Figure:
    """Plot the confusion matrix, with a row and a column for errors that are no confusion."""
    classes = verdicts.events.classes
    row_counts = np.bincount(verdicts.events.label, minlength=len(classes))
    shown = np.sort(_select_classes(row_counts, MAX_MATRIX_CLASSES))
    matrix = verdicts.compute_confusion_matrix(shown)
    names = [
        *(shorten_name(classes[label], 28) for label in shown),
        "(other classes)",
        "(no match)",
    ]
    if len(shown) == len(classes):
        matrix = np.delete(np.delete(matrix, -2, axis=0), -2, axis=1)
        del names[-2]

    figure = Figure(figsize=(_WIDTH_INCHES, 2.8 + 0.32 * len(names)), layout="constrained")
    axes = figure.subplots()
    norm = PowerNorm(0.5, 0, matrix.max(initial=1))
    edges = np.arange(len(names) + 1) - 0.5
    axes.pcolormesh(edges, edges, matrix, cmap="Blues", norm=norm, edgecolors="white")
    for row, column in np.argwhere(matrix):
        count = matrix[row, column]
        colour = "white" if norm(count) > 0.6 else "black"
        axes.text(column, row, f"{count:.0f}", ha="center", va="center", color=colour, size=8)
    axes.set_xticks(range(len(names)), names, rotation=35, ha="right", rotation_mode="anchor")
    axes.set_yticks(range(len(names)), names)
    axes.set(xlabel="Detected class", ylabel="Reference class")
    axes.invert_yaxis()
    _add_caption(figure, metric, len(shown), len(classes), "events")
    return figure


@literal_text
def create_precision_recall_figure(truth: Truth, output: Output, metric: CountMetric) -> Figure:
    """Plot each labelled class's precision and recall by threshold, and mark its own."""
    curves = compute_precision_recall_curves(truth, output, metric)
    counts = metric.count_matches(truth, output).sum_rows()
    precision, recall = counts.compute_statistic("precision"), counts.compute_statistic("recall")
    labelled_count = int(np.count_nonzero(curves.reference_counts))
    shown = np.sort(
        _select_classes(curves.reference_counts, min(MAX_CURVE_CLASSES, labelled_count))
    )
    column_count = min(_CURVES_PER_ROW, len(shown))
    row_count = -(-len(shown) // column_count)
    figure = Figure(figsize=(_WIDTH_INCHES, 1 + 2.35 * row_count), layout="constrained")
    panels = figure.subplots(row_count, column_count, squeeze=False)
    for axes, label in zip(panels.flat, shown, strict=False):
        has_detections = (curves.true_positives + curves.false_positives)[:, label] > 0
        threshold = output.thresholds[label]
        precisions = np.where(has_detections, curves.precision[:, label], np.nan)
        axes.plot(curves.thresholds, precisions, "C0", label="Precision", clip_on=False)
        axes.plot(curves.thresholds, curves.recall[:, label], "C1--", label="Recall", clip_on=False)
        axes.scatter(
            [threshold] * 2, [precision[label], recall[label]], c=["C0", "C1"], clip_on=False
        )
        name = shorten_name(truth.classes[label], 24)
        axes.set_title(f"{name}\nthreshold {threshold:.2f}", size=9)
        axes.set(ylim=(0, 1), xlabel="Threshold", yticks=(0, 0.5, 1))
        axes.grid(alpha=0.3)
    figure.legend(handles=panels[0, 0].lines[:2], loc="outside upper right", ncols=2, frameon=False)
    for axes in panels.flat[len(shown) :]:
        axes.set_visible(False)
    _add_caption(figure, metric, len(shown), labelled_count, "reference events")
    return figure


def create_timing_figure(truth: Truth, output: Output, metric: CountMetric) -> Figure:
    """Plot histograms of the onset and offset errors, with the collar if `metric` has one."""
    errors = compute_timing_errors(truth, output) * 1000
    collar = 1000 * metric.collar if isinstance(metric, EventF1) else 0
    figure = Figure(figsize=(_WIDTH_INCHES, 3.3), layout="constrained")
    for axes, values, name in zip(
        figure.subplots(1, 2), errors.T, ("Onset", "Offset"), strict=True
    ):
        typical_error = np.quantile(np.abs(values), _TIMING_QUANTILE) if len(values) else 0
        limit = _TIMING_AXIS_COLLARS * collar or max(typical_error, 1)
        counts, edges = np.histogram(values, 41, (-limit, limit))
        axes.stairs(counts, edges, fill=True)
        if collar:
            axes.axvspan(-collar, collar, color="0.9", zorder=0, label="collar")
            axes.legend(frameon=False, fontsize=8)
        if len(values):
            outside_count = len(values) - counts.sum()
            name += f": median {np.median(values):+.0f} ms; {outside_count} beyond the axis"
        axes.set_title(name, loc="left", size=10)
        axes.set(xlabel="Detected minus reference time (ms)", ylabel="Events", xlim=(-limit, limit))
        axes.yaxis.set_major_locator(MaxNLocator(5, integer=True))
        axes.spines[["top", "right"]].set_visible(False)
    figure.supxlabel(
        f"The {len(errors)} of {len(truth.events)} reference events that a detection of their "
        "class overlaps, each against the detection that overlaps it most.",
        size="small",
    )
    return figure


def _select_classes(counts: Floats | Indices, limit: int) -> Indices:
    """Return the `limit` classes with the highest `counts`, highest first."""
    return np.argsort(-counts, kind="stable")[:limit]


def _add_caption(
    figure: Figure, metric: CountMetric, shown_count: int, class_count: int, ranked_by: str
) -> None:
    caption = f"Criterion: {metric.describe_criterion()}."
    if shown_count < class_count:
        caption += f"\nOf {class_count} classes, the {shown_count} with the most {ranked_by}."
    figure.supxlabel(caption, size="small")
