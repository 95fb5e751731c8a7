"""The frozen embeddings of a Hugging Face encoder, and the input for fine-tuning one."""

from collections.abc import Iterable
from typing import Any, ClassVar

import torch
from torch import Tensor

from harness import Features, HarnessError
from harness.contracts import StandardizedFeatures
from harness_plugins.encoders.huggingface import DEFAULT_MODEL, load_encoder


class Encoder(StandardizedFeatures):
    """A frozen AST, Whisper or wav2vec 2.0 style model, from the Hugging Face hub or a directory.

    A saved detector holds a digest of the encoder's files, not its weights, and rejects other
    files. `align_frames` shifts the audio so that each embedding is centred on its frame.
    """

    domain = "embeddings"
    external_data = True
    legacy_defaults: ClassVar[dict[str, Any]] = {"align_frames": False}
    trained_on: Tensor

    def __init__(self, *, model: str = DEFAULT_MODEL, align_frames: bool = True) -> None:
        encoder = load_encoder(model)
        super().__init__(encoder.width)
        self.model, self.align_frames = model, align_frames
        self.sample_rate, self.hop = encoder.sample_rate, encoder.hop
        self.files_digest = encoder.files_digest
        self.register_buffer("trained_on", torch.tensor(list(bytes.fromhex(self.files_digest))))
        self.register_load_state_dict_post_hook(_require_same_files)

    @torch.no_grad()
    def extract(self, audio: Tensor) -> Tensor:
        return load_encoder(self.model).to(audio.device)(audio, self.align_frames).half()

    def finish(self, extracted: Tensor) -> Tensor:
        return self.standardize(extracted)

    def fit(self, frames: Iterable[Tensor]) -> None:
        self.fit_statistics(frames, min_std=1e-3)


def _require_same_files(encoder: Encoder, _: object) -> None:
    if bytes(encoder.trained_on.tolist()).hex() != encoder.files_digest:
        raise HarnessError(f"'{encoder.model}' has changed since this model was trained on it.")


class EncoderInput(Features):
    """The input of the model `encoder_gru`: the waveform, split into the encoder's frames."""

    domain = "waveform"
    external_data = True

    def __init__(self, *, model: str = DEFAULT_MODEL) -> None:
        super().__init__()
        encoder = load_encoder(model)
        self.sample_rate, self.hop, self.bins = encoder.sample_rate, encoder.hop, encoder.hop
        self.files_digest = encoder.files_digest

    def extract(self, audio: Tensor) -> Tensor:
        return audio.unfold(-1, self.hop, self.hop)
