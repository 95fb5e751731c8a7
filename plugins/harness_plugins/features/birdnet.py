"""BirdNET's frozen embeddings."""

import torch
from torch import Tensor

from harness.contracts import Encoder
from harness_plugins.encoders import birdnet
from harness_plugins.encoders.pretrained_network import interpolate_frames

FRAMES_PER_CHUNK = 32
OUTPUTS = {1: (72 * 12, 16, 0), 2: (108 * 6, 32, 0), 4: (birdnet.EMBEDDING_SIZE, 64, 1)}
"""By index in the network's outputs: values per frame, stride, and frames lost at the start."""
FIRST_CENTRE = 1441
"""The sample on which the first frame of each stage is centred: 1.5 hops into the spectrogram."""


class BirdNETEmbeddings(Encoder):
    """Frozen embeddings from BirdNET V2.4, every 94 ms. Its weights are for non-commercial use.

    The network runs on consecutive chunks of 3 s, so a window should be a multiple of that. The
    outputs of its second and third stage and its embedding are interpolated onto the frames. A
    saved detector holds the network's weights.
    """

    files, licence = (birdnet.WEIGHTS,), birdnet.LICENCE
    sample_rate, chunk_samples = birdnet.SAMPLE_RATE, birdnet.CHUNK_SAMPLES
    hop = birdnet.CHUNK_SAMPLES // FRAMES_PER_CHUNK
    min_std = 0.1
    batch_size = 1  # a window is already a batch of chunks

    def __init__(self) -> None:
        super().__init__(sum(size for size, _, _ in OUTPUTS.values()))
        self.network = birdnet.BirdNET()

    def embed(self, audio: Tensor) -> Tensor:
        outputs, parts = self.network(audio), []
        centres = (torch.arange(FRAMES_PER_CHUNK, device=audio.device) + 0.5) * self.hop
        for index, (_, stride, lost_frames) in OUTPUTS.items():
            positions = (centres - FIRST_CENTRE) / (stride * birdnet.SPECTROGRAMS[0][1])
            values = outputs[index].permute(0, 3, 2, 1).flatten(2)
            roots = values.abs().sqrt() * values.sign()
            parts.append(interpolate_frames(roots, positions - lost_frames))
        return torch.cat(parts, dim=-1)
