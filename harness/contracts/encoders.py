"""The contract of the `features` plugins that are pretrained encoders."""

import math
from abc import abstractmethod
from collections.abc import Callable, Iterable
from typing import ClassVar

import torch
from torch import Tensor
from torch.nn.functional import pad

from harness.contracts.features import StandardizedFeatures
from harness.contracts.level import normalize_level
from harness.contracts.model_files import ModelFile
from harness.errors import HarnessError

MAX_SILENT_AMPLITUDE = 1e-5
"""Resampling leaves rounding errors in digital silence, which stay below this."""


class Encoder(StandardizedFeatures):
    """A frozen pretrained network. A subclass sets `sample_rate` and `hop`, and defines `embed`.

    Its submodules are saved with a detector. For weights in other files, see `require_files`.
    """

    domain = "embeddings"
    external_data = True
    batch_size = 8
    files: ClassVar[tuple[ModelFile, ...]] = ()
    """The published files that it reads, each with `ModelFile.fetch`."""
    first_frame_centre: int | None = None
    """The sample on which `embed` centres its first frame. None means `hop // 2`."""
    chunk_samples: int | None = None
    """The only input length that `embed` accepts, if there is one. It is at least `hop`."""
    normalise_level: bool = True
    """Whether the audio passes `normalize_level`, and digital silence has embeddings of zero."""
    min_std: ClassVar[float] = 1e-3
    """The least deviation that `finish` divides by, so that a rare value is not amplified."""

    @abstractmethod
    def embed(self, audio: Tensor) -> Tensor:
        """Return the embeddings [B, frames, bins] of `audio` [B, samples], one every `hop`."""

    def require_files(self, name: str, digest: str) -> None:
        """Make a saved detector reject the files `name` if their hex `digest` has changed."""
        self.files_digest = digest
        self.register_buffer("trained_on", torch.tensor(list(bytes.fromhex(digest))))

        def verify_digest(encoder: Encoder, _: object) -> None:
            if bytes(encoder.get_buffer("trained_on").tolist()).hex() != digest:
                raise HarnessError(f"'{name}' has changed since this model was trained on it.")

        self.register_load_state_dict_post_hook(verify_digest)

    @torch.no_grad()
    def extract(self, audio: Tensor) -> Tensor:
        """Return float16 embeddings whose frame k is centred on sample (k + 1/2) * `hop`."""
        if self.normalise_level:
            audio = normalize_level(audio, self.sample_rate)
        embed = self._embed_chunks if self.chunk_samples else self.embed
        embeddings = embed_aligned(embed, audio, self.hop, self.first_frame_centre)
        if self.normalise_level:
            padded = pad(audio, (0, embeddings.shape[1] * self.hop - audio.shape[1]))
            peaks = padded.unflatten(1, (-1, self.hop)).abs().amax(dim=2, keepdim=True)
            embeddings = embeddings * (peaks > MAX_SILENT_AMPLITUDE)
        return embeddings.half()

    def _embed_chunks(self, audio: Tensor) -> Tensor:
        """Embed consecutive chunks. The last one continues with the start of `audio`."""
        assert self.chunk_samples
        frames_per_chunk = self.chunk_samples // self.hop
        chunk_count = math.ceil(max(1, round(audio.shape[1] / self.hop)) / frames_per_chunk)
        starts = torch.arange(chunk_count, device=audio.device) * frames_per_chunk * self.hop
        indices = starts[:, None] + torch.arange(self.chunk_samples, device=audio.device)
        embeddings = self.embed(audio[:, indices % audio.shape[1]].flatten(0, 1))
        return embeddings[:, :frames_per_chunk].reshape(audio.shape[0], -1, self.bins)

    def finish(self, extracted: Tensor) -> Tensor:
        return self.standardize(extracted)

    def fit(self, frames: Iterable[Tensor]) -> None:
        self.fit_statistics(frames, self.min_std)


def embed_aligned(
    embed: Callable[[Tensor], Tensor], audio: Tensor, hop: int, first_frame_centre: int | None
) -> Tensor:
    """Return `embed` of `audio`, shifted so that frame k is centred on sample (k + 1/2) * `hop`."""
    frame_count = max(1, round(audio.shape[1] / hop))
    if first_frame_centre is not None:
        padding = first_frame_centre - hop // 2
        audio = pad(audio, (padding, max(padding, 0)))
    embeddings = embed(audio)
    if embeddings.shape[1] < frame_count - 1:
        raise HarnessError(
            f"The encoder returned {embeddings.shape[1]} frames for a window of {frame_count}, so "
            "it accepts less audio, or its `hop` is wrong. Lower window_seconds."
        )
    return embeddings[:, :frame_count]
