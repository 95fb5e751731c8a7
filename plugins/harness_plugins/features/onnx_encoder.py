"""The frozen embeddings of any ONNX file whose input is a waveform."""

from functools import lru_cache
from hashlib import sha256
from pathlib import Path
from typing import Annotated, Any

import numpy as np
import torch
from pydantic import Field, NonNegativeInt, PositiveInt
from torch import Tensor

from harness import HarnessError
from harness.contracts import Encoder, get_model_directory
from harness_plugins.options import SampleRate

DEFAULT_CHUNK_SECONDS = 10.0


class OnnxEncoder(Encoder):
    """Frozen embeddings from the ONNX file `model`, whose one input is audio at `sample_rate`.

    It runs on chunks of `chunk_seconds`: by default its input's fixed length, or else 10 s.
    `output` names the tensor to use, by default the first. That is [batch, values] for one
    embedding per chunk, or has its frames on `time_axis`. They are evenly spaced over the chunk,
    unless `hop` and `first_frame_centre` give their times in samples. A saved detector holds a
    digest of the file, and rejects any other.
    """

    def __init__(
        self,
        *,
        model: str,
        sample_rate: SampleRate,
        output: str | None = None,
        time_axis: Annotated[int, Field(ge=1, le=3)] = 1,
        chunk_seconds: Annotated[float, Field(ge=0.1, le=600)] | None = None,
        hop: PositiveInt | None = None,
        first_frame_centre: NonNegativeInt | None = None,
        normalise_level: bool = True,
    ) -> None:
        session, digest = _load_session(model)
        fixed_length = session.get_inputs()[0].shape[-1]
        chunk_samples = round((chunk_seconds or DEFAULT_CHUNK_SECONDS) * sample_rate)
        if isinstance(fixed_length, int) and chunk_seconds is None:
            chunk_samples = fixed_length
        self.model, self.output, self.time_axis = model, output, time_axis
        self.session = session
        _, frame_count, bins = self.embed(torch.zeros(1, chunk_samples)).shape
        super().__init__(bins)
        self.sample_rate, self.chunk_samples = sample_rate, chunk_samples
        self.hop = hop or chunk_samples // frame_count
        if not 1 <= chunk_samples // self.hop <= frame_count:
            raise HarnessError(
                f"model='{model}' returns {frame_count} frames for {chunk_samples} samples, which "
                f"does not fit hop={self.hop}. Check `hop`, `time_axis` and `chunk_seconds`."
            )
        self.first_frame_centre, self.normalise_level = first_frame_centre, normalise_level
        self.require_files(model, digest)

    def embed(self, audio: Tensor) -> Tensor:
        (waveform,) = self.session.get_inputs()
        # A graph without a batch axis, or with a fixed one, takes one chunk at a time.
        is_batched = len(waveform.shape) > 1 and not isinstance(waveform.shape[0], int)
        shape = (*[1] * (len(waveform.shape) - 2), audio.shape[1])
        output_name = self.output or self.session.get_outputs()[0].name
        outputs = []
        try:
            for batch in audio.cpu().split(len(audio) if is_batched else 1):
                samples = batch.reshape(-1, *shape) if len(waveform.shape) > 1 else batch[0]
                (values,) = self.session.run([output_name], {waveform.name: samples.numpy()})
                values = values if len(waveform.shape) > 1 else values[None]
                if values.ndim > 2:
                    values = np.moveaxis(values, self.time_axis, 1)
                outputs.append(values.reshape(len(batch), *values.shape[1:-1][:1] or [1], -1))
        except Exception as error:  # ONNX Runtime's exceptions share no other base class
            names = ", ".join(f"'{o.name}' {o.shape}" for o in self.session.get_outputs())
            raise HarnessError(
                f"model='{self.model}' fails on {audio.shape[1]} samples. Its outputs are {names}. "
                f"Cause: {error}"
            ) from None
        return torch.from_numpy(np.concatenate(outputs)).float().to(audio.device)


def _load_session(model: str) -> tuple[Any, str]:
    """Return the session and the digest of `model`, or of its name in `HARNESS_MODEL_DIR`."""
    for path in (Path(model).expanduser(), get_model_directory() / Path(model).name):
        if path.is_file():
            return _create_session(path.resolve(), path.stat().st_mtime_ns)
    raise HarnessError(f"model='{model}' is not a file, and neither is {path}.")


@lru_cache(maxsize=4)
def _create_session(path: Path, modified_time: int) -> tuple[Any, str]:
    try:
        import onnxruntime
    except ImportError:
        raise HarnessError("onnx_encoder needs ONNX Runtime: pip install onnxruntime") from None
    options, content = onnxruntime.SessionOptions(), path.read_bytes()
    options.intra_op_num_threads = 1  # windows are already extracted in parallel
    try:
        session = onnxruntime.InferenceSession(content, options, ["CPUExecutionProvider"])
    except Exception as error:  # ONNX Runtime's exceptions share no other base class
        raise HarnessError(f"{path} is not a self-contained ONNX file: {error}") from None
    if len(session.get_inputs()) != 1:
        names = [item.name for item in session.get_inputs()]
        raise HarnessError(f"{path} must have one input, the waveform; it has {names}.")
    return session, sha256(content).hexdigest()
