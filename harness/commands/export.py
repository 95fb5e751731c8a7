"""`harness.export`: write a saved model as an ONNX file."""

import logging
from collections.abc import Sequence
from importlib.util import find_spec
from pathlib import Path

from harness.errors import HarnessError
from harness.inference.serialization import load_model
from harness.registry import PluginSource
from harness.storage.files import AnyPath
from harness.storage.provenance import OutputGuard


def export(
    model: AnyPath, out: AnyPath, *, plugins: Sequence[PluginSource] = (), overwrite: bool = False
) -> None:
    """Write the saved `model` to the `.onnx` file `out`, which `predict` runs without torch."""
    out = Path(out)
    if not find_spec("onnxscript"):
        raise HarnessError('Export needs the onnx extra. In the project: pip install ".[onnx]"')
    if out.suffix.lower() != ".onnx":
        raise HarnessError(f"The output path must end in .onnx; got {out}.")
    from harness.inference.onnx.export import export_onnx

    detector = load_model(model, "cpu", plugins)
    guard = OutputGuard(overwrite)
    guard.check_replaceable(out, detector.content_hash)
    logging.disable(logging.WARNING)  # the exporter warns about packages that it does not need
    try:
        with guard.write(out, detector.content_hash) as temporary:
            export_onnx(detector, temporary)
    finally:
        logging.disable(logging.NOTSET)
