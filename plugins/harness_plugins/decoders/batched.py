"""The base class of decoders that process many recordings with one array operation."""

from abc import abstractmethod
from collections import defaultdict
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from harness import Decoder, RawScores

Scores = NDArray[np.float32]

# Scores per array operation: few enough that the temporary arrays stay in the CPU cache.
_CHUNK_SIZE = 1 << 16


class BatchedDecoder(Decoder):
    @abstractmethod
    def process_arrays(self, frames: Scores, tags: Scores) -> Scores:
        """Map frame and clip probabilities, both [recordings, frames, C], to scores."""

    def process(self, raw: RawScores) -> Scores:
        return self.process_arrays(raw.frames[None], raw.tags[None])[0]

    def process_batch(self, batch: Sequence[RawScores]) -> list[Scores]:
        indices_by_size = defaultdict(list)
        for index, raw in enumerate(batch):
            indices_by_size[raw.frames.size].append(index)
        processed: dict[int, Scores] = {}
        for size, indices in indices_by_size.items():
            chunk_length = max(1, _CHUNK_SIZE // size)
            for start in range(0, len(indices), chunk_length):
                chunk = indices[start : start + chunk_length]
                frames = np.array([batch[index].frames for index in chunk])
                tags = np.array([batch[index].tags for index in chunk])
                processed.update(zip(chunk, self.process_arrays(frames, tags), strict=True))
        return [processed[index] for index in range(len(batch))]
