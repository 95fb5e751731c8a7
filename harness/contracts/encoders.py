"""The contract of the `features` plugins that are pretrained encoders."""

import os
from abc import abstractmethod
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import ClassVar

import torch
from platformdirs import user_cache_path
from torch import Tensor
from torch.nn.functional import pad

from harness.contracts.features import StandardizedFeatures
from harness.errors import HarnessError


@dataclass(frozen=True)
class ModelFile:
    """A published file of a pretrained network."""

    name: str
    """The file's name in the model directory, `HARNESS_MODEL_DIR`."""
    url: str
    sha256: str
    archive_member: str | None = None
    """The file's path inside the ZIP archive at `url`, if `url` is one."""

    def fetch(self) -> Path:
        """Return the file's path. Download it unless a file there has the right SHA-256."""
        import pooch

        default_directory = user_cache_path("sed-harness-models", appauthor=False)
        directory = Path(os.environ.get("HARNESS_MODEL_DIR") or default_directory).expanduser()
        try:
            return Path(pooch.retrieve(self.url, f"sha256:{self.sha256}", self.name, directory))
        except (OSError, ValueError) as error:  # pooch raises ValueError on a checksum mismatch
            raise HarnessError(
                f"Cannot download {self.name}. Get it from {self.url} (SHA-256 {self.sha256}) and "
                f"save it as {directory / self.name}, or set HARNESS_MODEL_DIR to a directory "
                f"that contains it. Cause: {error}"
            ) from None


class Encoder(StandardizedFeatures):
    """A frozen pretrained network. A subclass sets `sample_rate` and `hop`, and defines `embed`."""

    domain = "embeddings"
    external_data = True
    files: ClassVar[tuple[ModelFile, ...]] = ()
    """The published files that it reads, each with `ModelFile.fetch`."""
    licence: ClassVar[str] = ""
    """The terms of its weights."""
    first_frame_centre: int | None = None
    """The sample on which `embed` centres its first frame. None means `hop // 2`."""

    @abstractmethod
    def embed(self, audio: Tensor) -> Tensor:
        """Return the embeddings [B, frames, bins] of `audio` [B, samples], one every `hop`."""

    @torch.no_grad()
    def extract(self, audio: Tensor) -> Tensor:
        """Return float16 embeddings whose frame k is centred on sample (k + 1/2) * `hop`."""
        frame_count = round(audio.shape[1] / self.hop)
        if self.first_frame_centre is not None:
            padding = self.first_frame_centre - self.hop // 2
            audio = pad(audio, (padding, max(padding, 0)))
        return self.embed(audio)[:, :frame_count].half()

    def finish(self, extracted: Tensor) -> Tensor:
        return self.standardize(extracted)

    def fit(self, frames: Iterable[Tensor]) -> None:
        self.fit_statistics(frames, min_std=1e-3)
