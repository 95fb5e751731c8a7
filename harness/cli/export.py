from pathlib import Path
from typing import Annotated

import typer

import harness
from harness.cli import options


def export(
    model: options.Model,
    out: Annotated[Path, typer.Argument(metavar="OUT.onnx", help="The file to write.")],
    plugins: options.Plugins = None,
    overwrite: options.Overwrite = False,
) -> None:
    """Write a saved model as one ONNX file."""
    harness.export(model, out, plugins=plugins or (), overwrite=overwrite)
