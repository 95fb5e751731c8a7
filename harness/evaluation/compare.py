"""`harness.compare`: the paired difference between two systems, with its interval."""

import logging
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from harness import scoring
from harness.errors import HarnessError, format_truncated_list
from harness.evaluation.inputs import OutputReader, TruthFiles, align_system
from harness.evaluation.options import check_metrics_applied, create_metrics, reject_options
from harness.evaluation.results import count_system
from harness.registry import PluginSource
from harness.scoring.analysis.counts import CountSummary
from harness.scoring.files.run_directory import RunDirectory, parse_run_reference
from harness.storage.files import AnyPath

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class Comparison:
    """The result of `compare` for the systems named `a` and `b`."""

    a: str
    b: str
    differences: Mapping[str, scoring.Difference]
    counts: Mapping[str, Mapping[str, CountSummary]]
    """If requested, each side's counts, under the keys "a" and "b"."""
    unlabelled_classes: Sequence[str]


@dataclass(frozen=True)
class _Side:
    """One row of a run, or one output on disk."""

    name: str
    run: RunDirectory | None = None
    row: str = ""
    is_explicit: bool = True
    """False for the rows of a run that was named as a whole."""


def compare(
    a: AnyPath,
    b: AnyPath,
    *,
    truth: AnyPath | None = None,
    durations: AnyPath | None = None,
    split: str | None = None,
    metrics: Sequence[str] | None = None,
    classes: Sequence[str] | None = None,
    label_column: str | None = None,
    ignore_columns: Sequence[str] = (),
    keep_overlaps: bool = False,
    counts: bool = False,
    resamples: int = 1000,
    group_by: str | None = None,
    seed: int = 0,
    plugins: Sequence[PluginSource] = (),
) -> list[Comparison]:
    """Compare two runs, rows (`RUN:ROW`) or outputs. Return one result for each pair of systems.

    The keyword arguments are the options of `harness compare`; `metrics` is as in `score`.
    """
    pairs = _pair_sides(_parse_sides(str(a), split), _parse_sides(str(b), split))
    runs = [side.run for side in pairs[0] if side.run is not None]
    if len(runs) == 2:
        reject_options("with two runs, which have their own labels", truth=truth)
    if not runs:
        reject_options("without a run", split=split)
    if not (truth or runs):
        raise HarnessError(f"{a} is not a run's directory, so it needs --truth.")
    if not truth:
        label_options = {"durations": durations, "group_by": group_by, "class": classes}
        reject_options("without --truth", **label_options, label_column=label_column)
    metric_plugins = create_metrics(metrics, runs[0] if runs else None, plugins)
    for caveat in dict.fromkeys(caveat for run in runs for caveat in run.caveats):
        logger.warning(caveat)
    reader = None
    if truth:
        reader = TruthFiles(
            truth, durations, group_by, classes, label_column, ignore_columns
        ).read()

    comparisons = []
    for first, second in pairs:
        rows = {side.name: side.run.load_system(side.row) for side in (first, second) if side.run}
        reader = reader or OutputReader(next(iter(rows.values()))[0][0])
        systems, summaries, unlabelled = {}, {}, set[str]()
        for key, side in ("a", first), ("b", second):
            system = rows.get(side.name) or [(reader.truth, reader.read_output(side.name))]
            systems[key] = align_system(system, keep_overlaps)
            unlabelled.update(systems[key][0][0].list_unlabelled_classes())
            if counts:
                summaries[key] = count_system(systems[key], metric_plugins)
        differences = scoring.compare(
            systems["a"], systems["b"], metric_plugins, resamples=resamples, seed=seed
        )
        check_metrics_applied(metrics, differences)
        comparisons.append(
            Comparison(first.name, second.name, differences, summaries, sorted(unlabelled))
        )
    return comparisons


def _parse_sides(text: str, test: str | None) -> list[_Side]:
    reference = parse_run_reference(text, test)
    if reference:
        run, row = reference
        names = [row] if row else run.rows
        return [_Side(f"{run.path}:{name}", run, name, bool(row)) for name in names]
    if not Path(text).exists():
        raise HarnessError(f"{text} is not a file, a directory, or a row of a run.")
    return [_Side(text)]


def _pair_sides(first: list[_Side], second: list[_Side]) -> list[tuple[_Side, _Side]]:
    """Pair the rows of two whole runs by name, and a single system with all of the other side."""
    pairs = [(a, b) for a in first for b in second if a.row == b.row]
    has_single_side = 1 in (len(first), len(second))
    if first[0].is_explicit or second[0].is_explicit or (has_single_side and not pairs):
        return [(a, b) for a in first for b in second]
    if not pairs:
        raise HarnessError(
            "The runs have no row of the same name. Pick two, as RUN:NAME or RUN:NUMBER.\n"
            f"  A: {format_truncated_list(side.row for side in first)}\n"
            f"  B: {format_truncated_list(side.row for side in second)}"
        )
    paired_rows = {a.row for a, _ in pairs}
    unpaired = [side.name for side in (*first, *second) if side.row not in paired_rows]
    if unpaired:
        logger.warning(
            f"No row of the same name on the other side: {format_truncated_list(unpaired)}."
        )
    return pairs
