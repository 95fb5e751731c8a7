"""Counts, warnings, plots and verdict tables of a scored system."""

import logging
from collections.abc import Mapping
from pathlib import Path

import numpy as np

from harness.errors import HarnessError, format_truncated_list
from harness.scoring import CountMetric, Metric, Output, Score, Truth, summarize_counts
from harness.scoring.analysis.counts import CountSummary, average_summaries
from harness.scoring.analysis.verdicts import compute_verdicts
from harness.scoring.evaluation import add_default_criteria
from harness.scoring.statistics.comparison import System

logger = logging.getLogger(__name__)


def count_system(system: System, metrics: Mapping[str, Metric] | None) -> dict[str, CountSummary]:
    """Return an aligned system's mean counts under the criteria of `metrics`, or the defaults."""
    if not any(isinstance(metric, CountMetric) for metric in (metrics or {}).values()):
        metrics = None
    metrics = metrics or add_default_criteria({})
    summaries = average_summaries([summarize_counts(*pair, metrics) for pair in system])
    if not summaries:
        raise HarnessError("--counts needs events or scores, not only operating points.")
    return summaries


def list_warnings(truth: Truth, output: Output) -> list[str]:
    """Return the notes on an aligned `truth` and `output`."""
    warnings = []
    if truth.merges and truth.has_times:
        warnings.append(
            f"Merged {truth.merges} labelled events that overlap another of their class. "
            "--keep-overlaps counts each."
        )
    if output.has_events:
        undetected = [
            truth.classes[i] for i in np.setdiff1d(truth.events.label, output.events.label)
        ]
        if undetected:
            warnings.append(
                f"Never detected, so with an F1 of 0: {format_truncated_list(undetected)}."
            )
    if output.scores is not None and truth.durations is not None:
        frames = output.scores.frames
        if frames.max(initial=0) > 1 or (frames[frames < 0] > -np.inf).any():
            warnings.append("Some scores are not from 0 to 1. Only exact PSDS suits such scores.")
    return warnings


def save_plots(
    directory: Path,
    truth: Truth,
    outputs: Mapping[str, Output],
    criterion: CountMetric,
    scores: Mapping[str, Mapping[str, Score]],
) -> None:
    """Plot the errors of the last of `outputs`. If there are several, also compare them."""
    from harness.report.comparison_plot import PlottedRow, create_comparison_figure
    from harness.report.figures import save_png
    from harness.report.score_plots import create_score_figures

    *others, last = outputs.values()
    figures = create_score_figures(truth, last, criterion, outputs if others else None)
    if others:
        rows = []
        for name, row in scores.items():
            intervals = {key: score.interval for key, score in row.items() if score.interval}
            rows.append(PlottedRow(name, {key: row[key].value for key in row}, intervals))
        figures["rows"] = create_comparison_figure(rows)
    directory.mkdir(parents=True, exist_ok=True)
    for stem, figure in figures.items():
        save_png(figure, directory / f"{stem}.png")
    logger.warning(f"Saved {', '.join(f'{stem}.png' for stem in figures)} in {directory}.")


def save_verdicts(
    directory: Path,
    truth: Truth,
    output: Output,
    criterion: CountMetric,
    max_frequency: float,
    clip_origins: Mapping[str, tuple[str, float]],
    overwrite: bool,
) -> None:
    """Write the verdict table, and a Raven table per audio file. Edited files are not replaced."""
    from harness.report import verdict_tables
    from harness.storage.provenance import OutputGuard

    if not output.has_events:
        raise HarnessError("--errors needs events or scores, not only operating points.")
    verdicts = compute_verdicts(truth, output, criterion)
    table_name = f"verdicts{verdict_tables.TABLE_SUFFIX}"
    files = {table_name: verdict_tables.format_verdict_table(verdicts, has_times=truth.has_times)}
    if truth.has_times:
        files |= verdict_tables.format_raven_tables(verdicts, max_frequency, clip_origins)
    guard, command_key = OutputGuard(overwrite), "score --errors"
    for name in files:
        guard.check_replaceable(directory / name, command_key)
    for name, text in files.items():
        with guard.write(directory / name, command_key) as path:
            path.write_text(text, "utf-8", newline="")
    logger.warning(f"Saved {table_name} and {len(files) - 1} Raven tables in {directory}.")
