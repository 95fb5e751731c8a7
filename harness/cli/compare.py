"""`harness compare`: the paired difference between two systems, with its interval."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from harness.cli import options, scoring_options
from harness.cli.scoring_options import print_note, reject_options
from harness.errors import HarnessError, format_truncated_list

if TYPE_CHECKING:
    from harness.scoring import Difference
    from harness.scoring.analysis.counts import CountSummary
    from harness.scoring.files.run_directory import RunDirectory

_SIDE_HELP = "A run's directory, RUN:ROW (a name or number), detections, or a directory of scores."


@dataclass(frozen=True)
class _Side:
    """One row of a run, or one output on disk."""

    name: str
    run: "RunDirectory | None" = None
    row: str = ""
    is_explicit: bool = True
    """False for the rows of a run that was named as a whole."""


def compare(
    a: Annotated[str, typer.Argument(metavar="A", help=_SIDE_HELP)],
    b: Annotated[str, typer.Argument(metavar="B", help="The same. Differences are B minus A.")],
    truth: scoring_options.TruthPath = None,
    durations: scoring_options.Durations = None,
    split: scoring_options.Split = None,
    metric: scoring_options.Metrics = None,
    classes: scoring_options.Classes = None,
    label_column: scoring_options.LabelColumn = None,
    keep_overlaps: scoring_options.KeepOverlaps = False,
    per_class: scoring_options.PerClass = False,
    counts: scoring_options.ShowCounts = False,
    resamples: scoring_options.Resamples = 1000,
    group_by: scoring_options.GroupBy = None,
    seed: scoring_options.Seed = 0,
    plugins: options.Plugins = None,
    as_json: options.Json = False,
) -> None:
    """Compare two runs, rows or outputs on the same resamples of their test set."""
    from harness import scoring
    from harness.cli import scoring_results
    from harness.cli.scoring_inputs import OutputReader, TruthFiles, apply_overlap_option

    pairs = _pair_sides(_parse_sides(a, split), _parse_sides(b, split))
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
    metrics = scoring_options.create_metrics(metric, runs[0] if runs else None, plugins)
    for caveat in dict.fromkeys(caveat for run in runs for caveat in run.caveats):
        print_note(caveat)
    reader = None
    if truth:
        reader = TruthFiles(truth, durations, group_by, classes, label_column).read()

    tables, comparisons, truths = [], [], []
    for pair in pairs:
        rows = {side.name: side.run.load_system(side.row) for side in pair if side.run}
        reader = reader or OutputReader(next(iter(rows.values()))[0][0])
        systems = []
        for side in pair:
            system = rows.get(side.name) or [(reader.truth, reader.read_output(Path(side.name)))]
            system = apply_overlap_option(system, keep_overlaps)
            systems.append([scoring.align_output(*member) for member in system])
            truths.append(systems[-1][0][0])
        differences = scoring.compare(
            systems[0], systems[1], metrics, resamples=resamples, seed=seed
        )
        scoring_options.check_metrics_applied(metric, differences)
        summaries = [scoring_results.count_system(system, metrics) for system in systems if counts]
        comparisons.append(_serialize_comparison(pair, differences, per_class, summaries))
        tables += _format_comparison(pair, differences, per_class, summaries)
    if as_json:
        tables = [json.dumps({"comparisons": comparisons}, indent=2)]
    scoring_results.print_tables(tables, truths, as_json=as_json)


def _parse_sides(text: str, test: str | None) -> list[_Side]:
    from harness.scoring.files.run_directory import parse_run_reference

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
        print_note(f"No row of the same name on the other side: {format_truncated_list(unpaired)}.")
    return pairs


def _serialize_comparison(
    pair: tuple[_Side, _Side],
    differences: Mapping[str, "Difference"],
    per_class: bool,
    summaries: Sequence[Mapping[str, "CountSummary"]],
) -> dict[str, Any]:
    metrics: dict[str, dict[str, Any]] = {}
    for name, difference in differences.items():
        scores = {"a": difference.a, "b": difference.b, "difference": difference.change}
        metrics[name] = {key: score.value for key, score in scores.items()}
        metrics[name]["interval"] = scores["difference"].interval
        if per_class:
            metrics[name]["per_class"] = {key: score.per_class for key, score in scores.items()}
    content = {"a": pair[0].name, "b": pair[1].name, "metrics": metrics}
    return content | ({"counts": dict(zip("ab", summaries, strict=True))} if summaries else {})


def _format_comparison(
    pair: tuple[_Side, _Side],
    differences: Mapping[str, "Difference"],
    per_class: bool,
    summaries: Sequence[Mapping[str, "CountSummary"]],
) -> list[str]:
    from harness.cli.scoring_results import format_counts, format_interval, format_per_class
    from harness.report.terminal import align_columns

    changes = {name: difference.change for name, difference in differences.items()}
    rows = [("metric", "A", "B", "B - A", "95% interval", "")]
    for name, difference in differences.items():
        bounds = changes[name].interval
        excludes_zero = bounds is not None and (bounds[0] > 0 or bounds[1] < 0)
        values = f"{difference.a.value:.4f}", f"{difference.b.value:.4f}"
        change = f"{changes[name].value:+.4f}", format_interval(bounds, "+")
        rows.append((name, *values, *change, "excludes 0" if excludes_zero else ""))
    titles = align_columns([[f"A: {pair[0].name}"], [f"B: {pair[1].name}"]])
    tables = [f"{titles}\n{align_columns(rows)}"]
    if per_class:
        columns = {name: change.per_class for name, change in changes.items()}
        tables.append(f"B - A\n{format_per_class(columns, '+')}")
    for prefix, side_summaries in zip(("A: ", "B: "), summaries, strict=False):
        tables += format_counts(side_summaries, prefix)
    return tables
