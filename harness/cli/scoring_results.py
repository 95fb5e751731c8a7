"""Format and save what `score` and `compare` computed."""

from collections.abc import Iterable, Mapping
from pathlib import Path

import numpy as np

from harness.cli.scoring_options import print_note
from harness.errors import HarnessError, format_truncated_list
from harness.report.count_tables import build_count_rows
from harness.report.terminal import align_columns, escape_text
from harness.scoring import CountMetric, Metric, Output, Truth, align_output, summarize_counts
from harness.scoring.analysis.counts import CountSummary, average_summaries
from harness.scoring.analysis.verdicts import compute_verdicts
from harness.scoring.evaluation import add_default_criteria
from harness.scoring.statistics.comparison import System

_MAX_LISTED_CLASSES = 50


def count_system(system: System, metrics: Mapping[str, Metric] | None) -> dict[str, CountSummary]:
    """Return the mean counts under the criteria among `metrics`, or else the default criteria."""
    if not any(isinstance(metric, CountMetric) for metric in (metrics or {}).values()):
        metrics = None
    metrics = metrics or add_default_criteria({})
    summaries = average_summaries([summarize_counts(*align_output(*p), metrics) for p in system])
    if not summaries:
        raise HarnessError("--counts needs events or scores, not only operating points.")
    return summaries


def format_interval(bounds: tuple[float, float] | None, sign: str = "") -> str:
    return "" if bounds is None else f"[{bounds[0]:{sign}.4f}, {bounds[1]:{sign}.4f}]"


def format_per_class(columns: Mapping[str, Mapping[str, float]], sign: str = "") -> str:
    """Return a table with a row per class, from `{metric: {class: value}}`."""
    rows = [
        [name, *(f"{c[name]:{sign}.4f}" if name in c else "" for c in columns.values())]
        for name in sorted(set().union(*columns.values()))
    ]
    return align_columns([["class", *columns], *rows])


def format_counts(summaries: Mapping[str, CountSummary], prefix: str = "") -> list[str]:
    """Return one titled table for each distinct criterion."""
    by_criterion = {summary["criterion"]: summary for summary in summaries.values()}
    return [
        f"{prefix}Matching {criterion}\n{align_columns(build_count_rows(summary))}"
        for criterion, summary in by_criterion.items()
    ]


def print_tables(tables: Iterable[str], truths: Iterable[Truth], *, as_json: bool) -> None:
    """Print `tables`, then the classes that are in no average; `as_json` makes that a note."""
    print("\n\n".join(tables))
    names = sorted({name for truth in truths for name in truth.list_unlabelled_classes()})
    if names:
        listed_names = format_truncated_list(names, _MAX_LISTED_CLASSES)
        footer = f"Without labelled events, so in no macro average: {listed_names}."
        if as_json:
            print_note(footer)
        else:
            print(f"\n{escape_text(footer)}")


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


def save_plots(directory: Path, truth: Truth, output: Output, criterion: CountMetric) -> None:
    from harness.report.figures import save_png
    from harness.report.score_plots import create_score_figures

    figures = create_score_figures(truth, output, criterion)
    directory.mkdir(parents=True, exist_ok=True)
    for stem, figure in figures.items():
        save_png(figure, directory / f"{stem}.png")
    print_note(f"Saved {', '.join(f'{stem}.png' for stem in figures)} in {directory}.")


def save_verdicts(
    directory: Path,
    truth: Truth,
    output: Output,
    criterion: CountMetric,
    *,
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
    print_note(f"Saved {table_name} and {len(files) - 1} Raven tables in {directory}.")
