"""PSD-ROC curves, and the set of figures for one system's scores."""

from collections.abc import Mapping

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from harness.report.error_plots import (
    create_confusion_figure,
    create_errors_figure,
    create_precision_recall_figure,
    create_timing_figure,
)
from harness.report.figures import literal_text, shorten_name
from harness.scoring import CountMetric, Output, Psds1, Psds2, Truth, align_output
from harness.scoring.analysis.verdicts import compute_verdicts
from harness.scoring.metrics.roc import Roc

MAX_CLASS_CURVES = 10


@literal_text
def create_psd_roc_figure(truth: Truth, outputs: Mapping[str, Output]) -> Figure:
    """Plot both DCASE scenarios at 50 thresholds, or at the given operating points.

    There is one curve for each output. A single output also gets each class's curve.
    """
    aligned = {name: align_output(truth, output) for name, output in outputs.items()}
    figure = Figure(figsize=(11, 5.6 + 0.1 * len(aligned)), layout="constrained")
    scenarios = {"Scenario 1: timing": Psds1(), "Scenario 2: confusion": Psds2()}
    for axes, (title, metric) in zip(figure.subplots(1, 2), scenarios.items(), strict=True):
        lines, labels = [], []
        for name, pair in aligned.items():
            overall, by_class = metric.compute_rocs(*pair)
            if len(aligned) > 1 or len(by_class) > MAX_CLASS_CURVES:
                by_class = {}
            style = {"color": "black", "zorder": 3} if by_class else {}
            lines.append(_plot_roc(axes, overall, metric.max_efpr, linewidth=2, **style))
            labels.append(f"{shorten_name(name)}: {overall.compute_area(metric.max_efpr)[0]:.3f}")
            for label, roc in by_class.items():
                lines.append(_plot_roc(axes, roc, metric.max_efpr, linewidth=1, alpha=0.8))
                labels.append(f"{shorten_name(label)}: {roc.compute_area(metric.max_efpr)[0]:.3f}")
        axes.set(title=title, xlim=(0, metric.max_efpr), ylim=(0, 1.01))
        axes.set(xlabel="Effective false positives per hour", ylabel="Effective true positive rate")
        axes.grid(alpha=0.3)
        legend = axes.legend(
            lines,
            [""] * len(lines),
            loc="upper center",
            bbox_to_anchor=(0.5, -0.16),
            ncols=2 if max(map(len, labels)) < 36 else 1,
            frameon=False,
            fontsize="small",
        )
        # Set afterwards, as some versions of Matplotlib drop a label that starts with "_".
        for text, label in zip(legend.get_texts(), labels, strict=True):
            text.set_text(label)
    return figure


def create_score_figures(
    truth: Truth,
    output: Output,
    metric: CountMetric,
    compared_outputs: Mapping[str, Output] | None = None,
) -> dict[str, Figure]:
    """Return the figures that an aligned `truth` and `output` allow, by file stem.

    Errors are counted under the criterion of `metric`. The PSD-ROC figure has one curve for each of
    `compared_outputs`, if they are given.
    """
    figures = {}
    if Psds1().applies(truth, output):
        figures["psd_roc"] = create_psd_roc_figure(truth, compared_outputs or {"PSDS": output})
    if not (len(truth.events) and metric.applies(truth, output)):
        return figures
    if output.scores is not None:
        figures["precision_recall"] = create_precision_recall_figure(truth, output, metric)
    verdicts = compute_verdicts(truth, output, metric)
    figures["errors"] = create_errors_figure(verdicts, metric)
    figures["confusion"] = create_confusion_figure(verdicts, metric)
    if truth.has_times:
        figures["timing"] = create_timing_figure(truth, output, metric)
    return figures


def _plot_roc(axes: Axes, roc: Roc, max_efpr: float, **style: object) -> Line2D:
    efpr, tpr = np.append(0, roc.efpr[0]), np.append(0, roc.tpr[0])
    (line,) = axes.step(np.append(efpr, max_efpr), np.append(tpr, tpr[-1]), where="post")
    line.set(**style)
    return line
