"""The job that scores a saved model on a test set."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from harness.data.dataset import Split
from harness.experiment.jobs.base import Job, JobContext, ModelRef, hash_split
from harness.experiment.jobs.features import FeaturesJob, open_caches
from harness.experiment.jobs.finalize import MODEL_DIRECTORY, FinalizeJob
from harness.registry import PluginSpec
from harness.scoring import align_output, evaluate, save_scored, summarize_counts
from harness.scoring.evaluation import add_default_criteria
from harness.scoring.seen_spans import mask_seen_audio
from harness.storage.files import write_json

SCORES_FILENAME = "scores.json"
COUNTS_FILENAME = "counts.json"
SCORED_FILENAME = "scored.npz"


@dataclass(frozen=True, eq=False)
class ScoreJob(Job):
    """Scores a saved model on a test set. No other job sees test labels."""

    kind = "score"
    model: FinalizeJob
    split: Split
    caches: Sequence[FeaturesJob]
    metrics: Mapping[str, PluginSpec]
    resamples: int

    @property
    def inputs(self) -> list[Job]:
        return [self.model, *self.caches]

    def get_cache_key_fields(self) -> dict[str, Any]:
        metrics = {key: self.registry.get_fingerprint(spec) for key, spec in self.metrics.items()}
        return {
            "data": hash_split(self.split),
            "metrics": metrics,
            "resamples": self.resamples,
        }

    def run(self, context: JobContext, output_directory: Path) -> None:
        detector = ModelRef(self.model, MODEL_DIRECTORY).load(context)
        labelled_scores = detector.predict_split(self.split, open_caches(self.caches, context))
        output = labelled_scores.decode(detector.decoder)
        metrics = {key: self.registry.build(spec) for key, spec in self.metrics.items()}
        # A model from `--start` may have trained on this test set.
        origins = {r.name: (r.content_hash, *r.span) for r in self.split}
        truth = mask_seen_audio(labelled_scores.truth, origins, detector.seen_audio)
        scores = evaluate(truth, output, metrics, resamples=self.resamples)
        content = {
            key: {
                "value": score.value,
                "per_class": score.per_class,
                "samples": None if score.samples is None else score.samples.tolist(),
            }
            for key, score in scores.items()
        }
        write_json(output_directory / SCORES_FILENAME, content)
        counts = summarize_counts(*align_output(truth, output), add_default_criteria(metrics))
        write_json(output_directory / COUNTS_FILENAME, counts)
        save_scored(output_directory / SCORED_FILENAME, truth, output)
