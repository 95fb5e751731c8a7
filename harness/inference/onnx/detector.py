"""The ONNX Runtime backend, for files from `harness export`. It does not import torch."""

import hashlib
import json
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

from harness.audio import Samples
from harness.errors import HarnessError
from harness.inference.base import BaseDetector
from harness.inference.saved_fields import FORMAT, deserialize_fields, translate_load_errors
from harness.registry import PluginSource, Registry
from harness.storage.files import check_format_version

if TYPE_CHECKING:
    import onnxruntime

BLANK_CHECKSUM = "-" * 64
"""The metadata entry `sha256` is the digest of the file with this text in that entry."""

_LOG_ERRORS_ONLY = 3


@dataclass(kw_only=True, eq=False)
class OnnxDetector(BaseDetector):
    """Runs the graph on one window at a time, so that memory does not grow with the audio."""

    session: "onnxruntime.InferenceSession" = field(repr=False)

    def predict_window(self, samples: Samples, duration: float) -> NDArray[np.float32]:
        grid = self.grid
        # The graph derives the number of valid frames from the length of its input.
        full_length = max(grid.window_samples, grid.window_frames * grid.frame_samples)
        length = min(max(1, round(duration * grid.sample_rate)), full_length)
        waveform = np.pad(samples, (0, full_length - len(samples)))[:length]
        (scores,) = self.session.run(None, {"waveform": waveform, "with_tags": np.array(True)})
        return np.pad(scores, ((0, grid.window_frames - len(scores)), (0, 0)))


def load_onnx_detector(path: Path, device: str, plugins: Sequence[PluginSource]) -> OnnxDetector:
    """Load an exported detector. `plugins` may provide its decoder."""
    if device not in ("auto", "cpu"):
        raise HarnessError(f"An ONNX file runs on the CPU; got the device '{device}'.")
    if not path.is_file():
        raise HarnessError(f"{path} does not exist.")
    content = path.read_bytes()
    session = _create_session(path, content)
    metadata = session.get_modelmeta().custom_metadata_map
    if "format" not in metadata:
        raise HarnessError(
            f"{path} has no `format` in its metadata: it was exported by sed-harness 0.1.0, which "
            "omitted the clip probabilities, or by another program. Run `harness export` again."
        )
    registry = Registry.discover(plugins)
    with translate_load_errors(path):
        check_format_version(path, json.loads(metadata["format"]), FORMAT)
        if "sha256" in metadata:
            _verify_checksum(path, content, json.loads(metadata["sha256"]))
        keys = ("format", "classes", "grid", "decoder", "about", "curves")
        config = {key: json.loads(metadata[key]) for key in keys}
        config["seen_audio"] = json.loads(metadata.get("seen_audio", "{}"))
        config["decoder_state"] = config["decoder"]["state"]
        fields = deserialize_fields(config, registry)
    content_hash = hashlib.sha256(content).hexdigest()
    return OnnxDetector(session=session, content_hash=content_hash, **fields)


def _create_session(path: Path, content: bytes) -> "onnxruntime.InferenceSession":
    try:
        import onnxruntime
    except ImportError:
        raise HarnessError("An ONNX file needs ONNX Runtime: pip install onnxruntime") from None
    options = onnxruntime.SessionOptions()
    options.log_severity_level = _LOG_ERRORS_ONLY
    try:
        return onnxruntime.InferenceSession(content, options, providers=["CPUExecutionProvider"])
    except Exception as error:  # ONNX Runtime's exceptions share no other base class
        raise HarnessError(f"{path} is corrupt, or is not an ONNX file: {error}") from None


def _verify_checksum(path: Path, content: bytes, checksum: str) -> None:
    blanked = content.replace(checksum.encode(), BLANK_CHECKSUM.encode(), 1)
    if hashlib.sha256(blanked).hexdigest() != checksum:
        raise HarnessError(
            f"{path} is corrupt: its SHA-256 checksum differs from the metadata entry `sha256`. "
            "Copy it again, or remove that entry if the graph was changed on purpose."
        )
