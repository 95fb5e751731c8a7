from importlib.util import find_spec
from pathlib import Path
from typing import Annotated

import typer

from harness.cli import options
from harness.errors import HarnessError


def export(
    model: options.Model,
    out: Annotated[Path, typer.Argument(metavar="OUT.onnx")],
    plugins: options.Plugins = None,
    overwrite: options.Overwrite = False,
) -> None:
    """Write a saved model as one ONNX file, which `harness predict` runs without torch."""
    if not find_spec("onnxscript"):
        raise HarnessError('Export needs the onnx extra. In the project: pip install ".[onnx]"')
    if out.suffix.lower() != ".onnx":
        raise HarnessError(f"The output path must end in .onnx; got {out}.")
    import logging

    from harness.inference.onnx.export import export_onnx
    from harness.inference.serialization import load_model
    from harness.storage.provenance import OutputGuard

    detector = load_model(model, "cpu", plugins or ())
    guard = OutputGuard(overwrite)
    guard.check_replaceable(out, detector.content_hash)
    logging.disable(logging.WARNING)  # the exporter warns about packages that it does not need
    try:
        with guard.write(out, detector.content_hash) as temporary:
            export_onnx(detector, temporary)
    finally:
        logging.disable(logging.NOTSET)
