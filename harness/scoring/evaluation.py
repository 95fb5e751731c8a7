"""Score one output with several metrics."""

from collections.abc import Mapping
from dataclasses import replace

from harness.scoring.alignment import align_output
from harness.scoring.ground_truth import Truth
from harness.scoring.metrics.base import Metric, Score
from harness.scoring.metrics.clip_based import TagF1, TagMap
from harness.scoring.metrics.collar_based import EventErrorRate, EventF1
from harness.scoring.metrics.intersection_based import IntersectionF1
from harness.scoring.metrics.psds import ExactPsds1, ExactPsds2, Psds1, Psds2
from harness.scoring.metrics.segment_based import SegmentF1
from harness.scoring.output import Output
from harness.scoring.statistics.bootstrap import sample_weights
from harness.scoring.statistics.time_blocks import MIN_CLIP_COUNT, split_into_blocks

_F1_CLASSES: dict[str, type[Metric]] = {
    "event_f1": EventF1,
    "segment_f1": SegmentF1,
    "intersection_f1": IntersectionF1,
    "tag_f1": TagF1,
}


def get_standard_metrics(truth: Truth) -> dict[str, Metric]:
    """Return DCASE's detection metrics, or the tagging metrics for weak labels."""
    if not truth.has_times:
        return {"tag_f1": TagF1(), "tag_map": TagMap()}
    return {
        "event_f1": EventF1(),
        "event_error_rate": EventErrorRate(),
        "segment_f1": SegmentF1(),
        "intersection_f1": IntersectionF1(),
        "psds1": Psds1(),
        "psds2": Psds2(),
        "psds1_exact": ExactPsds1(),
        "psds2_exact": ExactPsds2(),
    }


def add_default_criteria(metrics: Mapping[str, Metric]) -> dict[str, Metric]:
    """Return `metrics`, and the default F1 of each kind of matching that they lack."""
    extended = dict(metrics)
    for name, metric_class in _F1_CLASSES.items():
        if not any(isinstance(metric, metric_class) for metric in metrics.values()):
            extended.setdefault(name, metric_class())
    return extended


def evaluate(
    truth: Truth,
    output: Output,
    metrics: Mapping[str, Metric] | None = None,
    *,
    resamples: int = 0,
    seed: int = 0,
) -> dict[str, Score]:
    """Return the score of each metric that applies to `truth` and `output`.

    Args:
        truth: The labels.
        output: The system's output. Its clip and class names are matched to the truth's.
        metrics: The metrics by name; by default `get_standard_metrics(truth)`.
        resamples: The number of bootstrap resamples behind each score's interval; 0 for none.
        seed: The same truth and seed give the same resamples, so two systems' samples are paired.
    """
    truth, output = align_output(truth, output)
    if metrics is None:
        metrics = get_standard_metrics(truth)
    applicable = {name: metric for name, metric in metrics.items() if metric.applies(truth, output)}

    def score_metrics(truth: Truth, output: Output, resamples: int) -> dict[str, Score]:
        weights = sample_weights(truth, resamples, seed)
        return {name: metric.score(truth, output, weights) for name, metric in applicable.items()}

    if not (resamples and truth.has_times and len(truth.clips) < MIN_CLIP_COUNT):
        return score_metrics(truth, output, resamples)
    block_scores = score_metrics(*split_into_blocks(truth, output), resamples)
    scores = score_metrics(truth, output, 0)
    return {name: _transfer_samples(block_scores[name], scores[name]) for name in scores}


def _transfer_samples(block_score: Score, score: Score) -> Score:
    """Give `score` the samples of `block_score`, minus the error that the cuts introduced."""
    samples = block_score.samples
    if samples is None:
        return score
    shifted = samples + (score.value - block_score.value)
    bounds = min(samples.min(), score.value), max(samples.max(), score.value)
    return replace(score, samples=shifted.clip(*bounds))
