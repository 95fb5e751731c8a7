from typing import Annotated

import typer

import harness
from harness.cli import options, scoring_options

_SIDE_HELP = "A run's directory, RUN:ROW (a name or number), detections, or a directory of scores."


def compare(
    a: Annotated[str, typer.Argument(metavar="A", help=_SIDE_HELP)],
    b: Annotated[str, typer.Argument(metavar="B", help="The same. Differences are B minus A.")],
    truth: scoring_options.TruthPath = None,
    durations: scoring_options.Durations = None,
    split: scoring_options.Split = None,
    metrics: scoring_options.Metrics = None,
    classes: scoring_options.Classes = None,
    label_column: scoring_options.LabelColumn = None,
    ignore_columns: scoring_options.IgnoreColumns = None,
    keep_overlaps: scoring_options.KeepOverlaps = False,
    per_class: scoring_options.PerClass = False,
    counts: scoring_options.ShowCounts = False,
    resamples: scoring_options.Resamples = 1000,
    group_by: scoring_options.GroupBy = None,
    seed: scoring_options.Seed = 0,
    plugins: options.Plugins = None,
    as_json: options.Json = False,
) -> None:
    """Compare two runs, rows or outputs on one test set."""
    arguments = options.get_arguments(locals())
    from harness.cli.score_tables import format_comparison, print_results, serialize_comparison

    results = harness.compare(**arguments)
    if as_json:
        comparisons = [serialize_comparison(pair, per_class) for pair in results]
        print_results(results, {"comparisons": comparisons})
    else:
        tables = [table for pair in results for table in format_comparison(pair, per_class)]
        print_results(results, tables)
