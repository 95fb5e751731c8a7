"""The frozen embeddings of a Hugging Face encoder, and the input for fine-tuning one."""

from typing import Any, ClassVar

from torch import Tensor

from harness import Features
from harness.contracts import Encoder
from harness_plugins.encoders.huggingface import DEFAULT_MODEL, load_encoder


class HuggingFaceEmbeddings(Encoder):
    """A frozen AST, Whisper or wav2vec 2.0 style model, from the Hugging Face hub or a directory.

    A saved detector holds a digest of the encoder's files, not its weights, and rejects other
    files. `align_frames` shifts the audio so that each embedding is centred on its frame.
    """

    legacy_defaults: ClassVar[dict[str, Any]] = {"align_frames": False, "normalise_level": False}

    def __init__(
        self, *, model: str = DEFAULT_MODEL, align_frames: bool = True, normalise_level: bool = True
    ) -> None:
        encoder = load_encoder(model)
        super().__init__(encoder.width)
        self.model, self.normalise_level = model, normalise_level
        self.sample_rate, self.hop = encoder.sample_rate, encoder.hop
        self.first_frame_centre = encoder.first_frame_centre if align_frames else None
        self.require_files(model, encoder.files_digest)

    def embed(self, audio: Tensor) -> Tensor:
        return load_encoder(self.model).to(audio.device)(audio)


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
