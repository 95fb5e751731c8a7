"""Load a Hugging Face audio encoder. Needs the `pretrained` extra."""

from functools import cache
from hashlib import file_digest, sha256
from pathlib import Path
from typing import Any, Self

import torch
from torch import Tensor, nn

from harness import HarnessError

DEFAULT_MODEL = "MIT/ast-finetuned-audioset-10-10-0.4593"
FILE_PATTERNS = ["config.json", "preprocessor_config.json", "model*.safetensors*"]
UNUSED_WEIGHT_PREFIXES = ("decoder.", "masked_spec_embed")
"""Whisper's text decoder and wav2vec 2.0's mask token, which a checkpoint may omit."""


class HuggingFaceEncoder(nn.Module):
    """An AST, Whisper or wav2vec 2.0 style model with its preprocessor. Always in eval mode."""

    def __init__(self, name: str, network: Any, preprocessor: Any, files_digest: str) -> None:
        super().__init__()
        config = network.config
        self.name, self.preprocessor, self.files_digest = name, preprocessor, files_digest
        self.network = network.encoder if config.model_type == "whisper" else network
        self.sample_rate: int = preprocessor.sampling_rate
        self.width: int = config.hidden_size
        self.patch_rows = 0
        if config.model_type == "whisper":
            self.hop: int = 2 * preprocessor.hop_length
            first_frame_centre = 0
        elif config.model_type == "audio-spectrogram-transformer":
            mel_hop, mel_window = self.sample_rate // 100, self.sample_rate // 40
            self.hop = config.time_stride * mel_hop
            first_frame_centre = ((config.patch_size - 1) * mel_hop + mel_window) // 2
            band_offsets = config.num_mel_bins - config.patch_size
            self.patch_rows = band_offsets // config.frequency_stride + 1
        elif hasattr(config, "conv_stride"):
            self.hop = config.inputs_to_logits_ratio
            receptive_field, layer_hop = 1, 1
            for kernel, stride in zip(config.conv_kernel, config.conv_stride, strict=True):
                receptive_field += (kernel - 1) * layer_hop
                layer_hop *= stride
            first_frame_centre = receptive_field // 2
        else:
            raise HarnessError(
                f"Unsupported model_type '{config.model_type}' for model='{name}': cannot "
                "determine its hop length. Supported: 'audio-spectrogram-transformer', 'whisper', "
                "or a config with `conv_stride`."
            )
        self.first_frame_centre: int = first_frame_centre
        self.eval()

    def train(self, mode: bool = True) -> Self:
        # In training mode, wav2vec 2.0 masks frames with NumPy's global, unseeded generator.
        return super().train(False)

    def forward(self, audio: Tensor) -> Tensor:
        """Return the embeddings [B, frames, width] of `audio` [B, samples]."""
        inputs = self.preprocessor(
            list(audio.cpu().numpy()), sampling_rate=self.sample_rate, return_tensors="pt"
        )
        hidden = self.network(**inputs.to(audio.device)).last_hidden_state
        if self.patch_rows:  # two summary tokens, then the patches in band-major order
            hidden = hidden[:, 2:].unflatten(1, (self.patch_rows, -1)).mean(dim=1)
        return hidden


@cache
def load_encoder(model: str) -> HuggingFaceEncoder:
    """Load `model`, a directory or a name on the hub. Runs no code from the checkpoint."""
    try:
        import huggingface_hub
        import transformers
    except ImportError:
        raise HarnessError(
            'Encoders need the pretrained extra. In the project: pip install ".[pretrained]"'
        ) from None
    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    try:
        directory = Path(model)
        if not directory.is_dir():
            directory = Path(huggingface_hub.snapshot_download(model, allow_patterns=FILE_PATTERNS))
        preprocessor = transformers.AutoFeatureExtractor.from_pretrained(
            directory, trust_remote_code=False
        )
        network, loading_info = transformers.AutoModel.from_pretrained(
            directory,
            trust_remote_code=False,
            use_safetensors=True,
            dtype=torch.float32,
            output_loading_info=True,
        )
    except Exception as error:  # the hub client and each model class raise their own types
        reason = str(error).strip().partition("\n")[0]
        raise HarnessError(
            f"Cannot load model='{model}' as a directory or from the hub: {reason}"
        ) from None
    missing_keys = sorted(
        key for key in loading_info["missing_keys"] if not key.startswith(UNUSED_WEIGHT_PREFIXES)
    )
    if missing_keys:
        raise HarnessError(
            f"The checkpoint of model='{model}' lacks {len(missing_keys)} of the encoder's "
            f"weights, such as '{missing_keys[0]}'. They would be random."
        )
    return HuggingFaceEncoder(model, network, preprocessor, _hash_files(directory))


def _hash_files(directory: Path) -> str:
    digest = sha256()
    for path in sorted(path for pattern in FILE_PATTERNS for path in directory.glob(pattern)):
        with path.open("rb") as file:
            digest.update(file_digest(file, "sha256").digest())
    return digest.hexdigest()
