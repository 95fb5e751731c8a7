"""`harness.load_model`. It imports torch only for a model that needs it."""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from harness.inference.base import BaseDetector
from harness.registry import PluginSource
from harness.storage.files import AnyPath

if TYPE_CHECKING:
    import torch


def is_onnx_file(path: Path) -> bool:
    return path.suffix.lower() == ".onnx" and not path.is_dir()


def load_model(
    folder: AnyPath, device: "str | torch.device" = "auto", plugins: Sequence[PluginSource] = ()
) -> BaseDetector:
    """Load a detector. Call the result on a path or an array to get its events.

    `folder` is a saved model's directory, an `.onnx` file from `harness export`, or the name of a
    pretrained detector, such as "audioset". `device` is a value of `--device`; an ONNX file runs on
    the CPU. `plugins` are the local `.py` files or the classes of any plugins that are not
    installed.
    """
    path = Path(folder)
    if is_onnx_file(path):
        from harness.inference.onnx.detector import load_onnx_detector

        return load_onnx_detector(path, str(device), plugins)
    from harness.inference import serialization

    return serialization.load_model(folder, device, plugins)
