from collections.abc import Iterable
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import torch

from harness.data.dataset import Split
from harness.data.windows.extraction import Extractor
from harness.data.windows.feature_cache import FeatureCache, write_cache
from harness.data.windows.time_grid import TimeGrid
from harness.experiment.jobs.base import Job, JobContext
from harness.registry import PluginSpec


@dataclass(frozen=True, eq=False)
class FeaturesJob(Job):
    """Extracts the features of one split's windows. Its cache key does not cover the labels."""

    kind = "features"
    split: Split
    spec: PluginSpec
    grid: TimeGrid
    aligned: bool
    extractor_key: str

    @property
    def inputs(self) -> list[Job]:
        return []

    @property
    def windows(self) -> int:
        return sum(len(self.grid.get_window_starts(duration)) for duration in self.split.durations)

    def get_cache_key_fields(self) -> dict[str, Any]:
        return {
            "audio": self.split.audio_hash,
            "features": [self.extractor_key, self.registry.get_fingerprint(self.spec)["source"]],
            "grid": asdict(self.grid),
        }

    def build_extractor(self, device: torch.device) -> Extractor:
        features = self.registry.build(self.spec).to(device).eval()
        return Extractor(self.spec, features, self.grid, self.aligned)

    def run(self, context: JobContext, output_directory: Path) -> None:
        audio = [recording.audio for recording in self.split]
        extractor = self.build_extractor(context.device)
        write_cache(
            output_directory, audio, extractor, lambda done: context.report(done, len(audio), "")
        )


def open_caches(
    jobs: Iterable[FeaturesJob], context: JobContext, resident: bool = False
) -> dict[str, FeatureCache]:
    """Return the caches by extractor key. With `resident`, load those that fit into GPU memory."""
    device = context.device if resident else None
    return {job.extractor_key: FeatureCache(context.store.path(job.key), device) for job in jobs}
