"""frame_mn10's frozen embeddings."""

from typing import Annotated

from pydantic import Field
from torch import Tensor

from harness.contracts import Encoder
from harness_plugins.encoders.frame_mn10 import network

BlockIndex = Annotated[int, Field(ge=2, le=network.LAST_BLOCK)]
"""The blocks that have a frame every 40 ms."""


class FrameMN10Embeddings(Encoder):
    """Frozen embeddings from frame_mn10, which is trained on AudioSet, every 40 ms.

    They are the signed square roots of the outputs of `blocks`, with their frequency axes. A saved
    detector holds the network's weights.
    """

    files = (network.WEIGHTS,)
    licence = "MIT"
    sample_rate, hop = network.SAMPLE_RATE, network.MEL_HOP * network.STRIDE

    def __init__(
        self,
        *,
        blocks: Annotated[tuple[BlockIndex, ...], Field(min_length=1, max_length=15)] = (6, 12, 16),
    ) -> None:
        mobilenet = network.FrameMN10()
        super().__init__(sum(mobilenet.sizes[index] for index in blocks))
        self.block_indices = blocks
        self.mel, self.network = network.MelFrontEnd(), mobilenet

    def embed(self, audio: Tensor) -> Tensor:
        outputs = self.network(self.mel(audio), self.block_indices)
        return outputs.sign() * outputs.abs().sqrt()
