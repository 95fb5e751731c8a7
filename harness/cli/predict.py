import sys
from pathlib import Path
from typing import Annotated

import typer

import harness
from harness.cli import options


def predict(
    model: Annotated[
        Path,
        typer.Argument(
            metavar="MODEL", help="A saved model's directory, an .onnx file, or `audioset`."
        ),
    ],
    audio: Annotated[
        list[Path],
        typer.Argument(
            metavar="AUDIO...", help="Files and directories, or - for a WAV stream on stdin."
        ),
    ],
    out: Annotated[
        Path | None,
        typer.Option(
            metavar="PATH", help="A file; for audacity and raven, a directory. Else stdout."
        ),
    ] = None,
    scores: Annotated[
        Path | None, typer.Option(metavar="DIR", help="Also write each file's frame scores.")
    ] = None,
    output_format: Annotated[
        str | None, typer.Option("--format", metavar="NAME", help="desed, json, audacity or raven.")
    ] = None,
    plot: Annotated[
        Path | None, typer.Option(metavar="DIR", help="Also draw the events over spectrograms.")
    ] = None,
    threshold: options.Thresholds = None,
    min_precision: Annotated[
        float | None,
        typer.Option(metavar="P", help="Use thresholds that reached this precision on `select`."),
    ] = None,
    classes: Annotated[
        list[str] | None,
        typer.Option("--class", metavar="NAME", help="Detect only this class. Repeatable."),
    ] = None,
    channel: Annotated[
        int | None,
        typer.Option(metavar="N", min=1, help="Use only this channel, counted from 1."),
    ] = None,
    overwrite: options.Overwrite = False,
    device: options.Device = "auto",
    plugins: options.Plugins = None,
) -> None:
    """Detect events in audio with a saved model."""
    arguments = options.get_arguments(locals())
    from harness.inference.loading import is_onnx_file

    if not is_onnx_file(model):
        harness.runtime.tune_process()
    harness.predict(**{"out": sys.stdout, **arguments})
