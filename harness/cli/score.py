from pathlib import Path
from typing import Annotated

import typer

import harness
from harness.cli import options, scoring_options


def score(
    source: Annotated[
        str | None,
        typer.Argument(
            metavar="[RUN[:ROW] | MODEL]",
            help="A run's directory, one of its rows, or a saved model. Omit it to score files.",
            show_default=False,
        ),
    ] = None,
    truth: scoring_options.TruthPath = None,
    durations: scoring_options.Durations = None,
    events: Annotated[
        Path | None, typer.Option(metavar="PATH", help="Detections: a file or a directory.")
    ] = None,
    operating_points: Annotated[
        Path | None, typer.Option(metavar="DIR", help="One table of events for each threshold.")
    ] = None,
    scores: Annotated[
        Path | None, typer.Option(metavar="DIR", help="One table of frame scores for each clip.")
    ] = None,
    data: Annotated[
        Path | None, typer.Option(metavar="DIR_OR_YAML", help="The data set to score MODEL on.")
    ] = None,
    audio: Annotated[
        Path | None, typer.Option(metavar="PATH", help="The audio of --truth, to score MODEL on.")
    ] = None,
    split: scoring_options.Split = None,
    threshold: options.Thresholds = None,
    decoder: Annotated[
        str | None,
        typer.Option(metavar=scoring_options.PLUGIN_METAVAR, help="A decoder to process --scores."),
    ] = None,
    fit: Annotated[
        tuple[Path, Path] | None,
        typer.Option(
            metavar="PATH DIR", help="Other clips' labels and scores to fit --decoder on."
        ),
    ] = None,
    metrics: scoring_options.Metrics = None,
    classes: scoring_options.Classes = None,
    label_column: scoring_options.LabelColumn = None,
    ignore_columns: scoring_options.IgnoreColumns = None,
    include_seen: Annotated[
        bool,
        typer.Option("--include-seen", help="Also score audio that MODEL trained or selected on."),
    ] = False,
    keep_overlaps: scoring_options.KeepOverlaps = False,
    per_class: scoring_options.PerClass = False,
    counts: scoring_options.ShowCounts = False,
    intervals: Annotated[
        bool, typer.Option("--intervals", help="Add 95% bootstrap intervals.")
    ] = False,
    resamples: scoring_options.Resamples = 1000,
    group_by: scoring_options.GroupBy = None,
    seed: scoring_options.Seed = 0,
    plot: Annotated[
        Path | None, typer.Option(metavar="DIR", help="Save plots of the curves and the errors.")
    ] = None,
    errors: Annotated[
        Path | None,
        typer.Option(metavar="DIR", help="Save each detection and miss with a verdict."),
    ] = None,
    overwrite: options.Overwrite = False,
    device: options.Device = "auto",
    plugins: options.Plugins = None,
    as_json: options.Json = False,
) -> None:
    """Score detections, a run or a model against labels."""
    arguments = options.get_arguments(locals())
    from harness.cli.score_tables import format_scores, print_results, serialize_scores
    from harness.scoring.files.run_directory import parse_run_reference

    results = harness.score(**arguments)
    reference = source and parse_run_reference(source, split)
    if not as_json:
        print_results(
            results, [table for row in results for table in format_scores(row, per_class)]
        )
    elif reference and not reference[1]:
        rows = [{"name": row.name, **serialize_scores(row, per_class)} for row in results]
        print_results(results, {"rows": rows})
    else:
        print_results(results, serialize_scores(results[0], per_class))
