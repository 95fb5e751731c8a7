from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from harness.data.dataset import Recording, Split
from harness.data.windows.time_grid import TimeGrid
from harness.decoding import RawScores
from harness.experiment.jobs.base import Job, JobContext, ModelRef, hash_split
from harness.experiment.jobs.features import FeaturesJob, open_caches
from harness.inference.detector import Detector
from harness.runtime import PLANNED_PRECISION_NAMES, Precision


@dataclass(frozen=True, eq=False)
class PseudoLabelJob(Job):
    """Computes a teacher's frame targets for unaugmented audio, on the student's time grid."""

    kind = "label"
    teacher: ModelRef
    splits: Mapping[str, Split]
    caches: Mapping[str, Sequence[FeaturesJob]]
    grid: TimeGrid
    precision: Precision
    soft: bool
    threshold: float
    mask_by_tags: bool
    decode: bool

    @property
    def inputs(self) -> list[Job]:
        return [self.teacher.job, *(job for jobs in self.caches.values() for job in jobs)]

    def get_cache_key_fields(self) -> dict[str, Any]:
        return {
            "teacher": self.teacher.subdirectory,
            "data": {name: hash_split(split) for name, split in self.splits.items()},
            "grid": asdict(self.grid),
            "precision": PLANNED_PRECISION_NAMES[self.precision],
            "pseudo_labels": [self.soft, self.threshold, self.mask_by_tags, self.decode],
        }

    def run(self, context: JobContext, output_directory: Path) -> None:
        teacher = self.teacher.load(context)
        teacher.precision = self.precision
        completed_count, total_count = 0, sum(map(len, self.splits.values()))
        for name, split in self.splits.items():
            scores = teacher.run_cached(split, open_caches(self.caches[name], context))
            with (output_directory / f"{name}.bin").open("wb") as file:
                for recording, raw in zip(split, scores, strict=True):
                    file.write(self._compute_targets(teacher, recording, raw).tobytes())
                    completed_count += 1
                    context.report(completed_count, total_count, "")

    def _compute_targets(
        self, teacher: Detector, recording: Recording, raw: RawScores
    ) -> NDArray[np.float16]:
        scores, threshold = raw.frames, np.full(len(teacher.classes), self.threshold)
        if self.decode:
            scores = teacher.decoder.process(raw)
            threshold = teacher.decoder.thresholds(len(teacher.classes))
        targets = (scores if self.soft else scores > threshold).astype(np.float16)
        if self.mask_by_tags and recording.tags is not None:
            annotated = teacher.classes if recording.annotated is None else recording.annotated
            targets[:, [c in annotated and c not in recording.tags for c in teacher.classes]] = 0
        return targets[self.grid.map_frames(teacher.grid, recording.audio.duration)]

    def read(self, context: JobContext, split: str, class_count: int) -> NDArray[np.float16]:
        """Memory-map the targets of `split`, with shape [frames, class_count]."""
        path = context.store.path(self.key) / f"{split}.bin"
        return np.memmap(path, np.float16, mode="r").reshape(-1, class_count)
