import sys
from pathlib import Path
from typing import Annotated

import typer

import harness
from harness.cli import options

Detector = Annotated[
    Path,
    typer.Argument(
        metavar="MODEL", help="A saved model's directory, an .onnx file, or a detector's name."
    ),
]


def predict(
    model: Detector,
    audio: Annotated[
        list[Path],
        typer.Argument(
            metavar="AUDIO...", help="Files and directories, or - for a WAV stream on stdin."
        ),
    ],
    out: Annotated[
        Path | None,
        typer.Option(
            metavar="PATH", help="A .tsv, .csv, .xlsx or .json file; see --format. Else stdout."
        ),
    ] = None,
    scores: Annotated[
        Path | None, typer.Option(metavar="DIR", help="Also write each file's frame scores.")
    ] = None,
    output_format: Annotated[
        str | None,
        typer.Option(
            "--format",
            metavar="NAME",
            help="table, desed or json; or a label format such as raven or audacity, "
            "for which --out may be a directory.",
        ),
    ] = None,
    plot: Annotated[
        Path | None, typer.Option(metavar="DIR", help="Also draw the events over spectrograms.")
    ] = None,
    threshold: options.Thresholds = None,
    min_precision: Annotated[
        float | None,
        typer.Option(metavar="P", help="Use thresholds that reached this precision on `select`."),
    ] = None,
    classes: options.Classes = None,
    channel: Annotated[
        int | None,
        typer.Option(metavar="N", min=1, help="Use only this channel, counted from 1."),
    ] = None,
    measure: Annotated[
        bool, typer.Option("--measure", help="Add each event's frequencies and levels.")
    ] = False,
    calibration: Annotated[
        float | None, typer.Option(metavar="DB", help="Measure, and add this to levels in dBFS.")
    ] = None,
    site_pattern: options.SitePattern = None,
    time_pattern: options.TimePattern = None,
    timezone: options.Timezone = None,
    recorder_timezone: options.RecorderTimezone = None,
    overwrite: options.Overwrite = False,
    jobs: options.Jobs = None,
    device: options.Device = "auto",
    slurm: options.Slurm = None,
    plugins: options.Plugins = None,
) -> None:
    """Detect events in audio with a saved model."""
    arguments = options.get_arguments(locals())
    from harness.inference.loading import is_onnx_file

    if not is_onnx_file(model):
        harness.runtime.tune_process()
    harness.predict(**{"out": sys.stdout, **arguments})


def classes(model: Detector, plugins: options.Plugins = None) -> None:
    """List the classes that a model detects."""
    from harness.report.terminal import escape_text

    for name in harness.list_classes(model, plugins=plugins or ()):
        print(escape_text(name))
