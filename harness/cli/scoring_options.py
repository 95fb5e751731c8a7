"""Options that `score` and `compare` share."""

from pathlib import Path
from typing import Annotated

import typer

PLUGIN_METAVAR = "NAME[:KEY=VALUE,...]"

TruthPath = Annotated[
    Path | None,
    typer.Option(metavar="PATH", help="Strong or weak labels: a file or directory, in any format."),
]
LabelColumn = Annotated[
    str | None, typer.Option(metavar="NAME", help="The column of --truth that has the classes.")
]
IgnoreColumns = Annotated[
    list[str] | None,
    typer.Option(
        "--ignore-column", metavar="NAME", help="A column of the labels to ignore. Repeatable."
    ),
]
Durations = Annotated[
    Path | None, typer.Option(metavar="TSV", help="Each clip's duration. PSDS needs it.")
]
Metrics = Annotated[
    list[str] | None,
    typer.Option(
        "--metric",
        metavar=PLUGIN_METAVAR,
        help="A metric plugin and its options, in place of the standard metrics. Repeatable.",
    ),
]
GroupBy = Annotated[
    str | None,
    typer.Option(
        metavar="COLUMN",
        help="Resample whole sites or recordings, named in this column of --truth or --durations.",
    ),
]
Classes = Annotated[
    list[str] | None,
    typer.Option("--class", metavar="NAME", help="A class without labelled events. Repeatable."),
]
Split = Annotated[
    str | None, typer.Option(metavar="NAME", help="The test set to use. Default: the first.")
]
KeepOverlaps = Annotated[
    bool, typer.Option("--keep-overlaps", help="Do not merge overlapping labels of one class.")
]
PerClass = Annotated[bool, typer.Option("--per-class", help="Add each class's score.")]
ShowCounts = Annotated[
    bool, typer.Option("--counts", help="Add precision, recall and counts for each class.")
]
Resamples = Annotated[
    int, typer.Option(metavar="N", min=2, help="Bootstrap samples for each interval.")
]
Seed = Annotated[int, typer.Option(metavar="N", min=0, help="The seed of the resampling.")]
