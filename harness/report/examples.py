"""Choose the excerpts of the test set that the report shows for each class."""

from dataclasses import dataclass

import numpy as np

from harness.scoring import CountMetric, Output, Truth
from harness.scoring.analysis.counts import Counts
from harness.scoring.analysis.verdicts import compute_verdicts

MAX_CLASSES = 100
MAX_CLASSES_WITH_TWO_EXAMPLES = 12
MIN_SECONDS, MAX_SECONDS = 1.0, 12.0
EVENT_LENGTHS_PER_EXAMPLE = 20
MAX_TOTAL_SECONDS = 300
"""Limits the size of the page, which embeds the audio."""


@dataclass(frozen=True)
class Example:
    """The `seconds` of `clip` from `start` on."""

    class_name: str
    kind: str
    """`best` or `worst`."""
    clip: str
    start: float
    seconds: float
    counts: Counts
    """Of the class, in the whole clip."""


def select_examples(truth: Truth, output: Output, metric: CountMetric) -> list[Example]:
    """Return each class's best clip and its clip with the most errors, under `metric`.

    With many classes, each gets only one, preferring its errors. `truth` and `output` are aligned.
    """
    counts = metric.count_matches(truth, output)
    errors = counts.false_positives + counts.false_negatives
    verdicts = compute_verdicts(truth, output, metric)
    rows = verdicts.events
    labels = np.unique(rows.label)[:MAX_CLASSES]
    max_seconds = min(MAX_SECONDS, MAX_TOTAL_SECONDS / max(len(labels), 1))
    examples = []
    for label in labels:
        clips = {}
        true_positives = counts.true_positives[:, label]
        if true_positives.any():
            candidates = np.flatnonzero(true_positives)
            error_ratios = errors[candidates, label] / true_positives[candidates]
            clips["best"] = candidates[np.lexsort((-true_positives[candidates], error_ratios))[0]]
        if errors[:, label].any():
            clips["worst"] = errors[:, label].argmax()
        if len(labels) > MAX_CLASSES_WITH_TWO_EXAMPLES and len(clips) == 2:
            del clips["best"]

        events = truth.events if label in truth.events.label else output.events
        median_length = np.median((events.offset - events.onset)[events.label == label])
        seconds = np.clip(EVENT_LENGTHS_PER_EXAMPLE * median_length, MIN_SECONDS, max_seconds)
        for kind, clip in clips.items():
            has_verdict = (verdicts.verdict == "true_positive") == (kind == "best")
            onsets = np.sort(rows.onset[has_verdict & (rows.clip == clip) & (rows.label == label)])
            # The excerpt starts shortly before the densest cluster of such rows.
            cluster_sizes = np.searchsorted(onsets, onsets + 0.7 * seconds) - np.arange(len(onsets))
            start = onsets[cluster_sizes.argmax()] - 0.15 * seconds
            start = max(0, min(start, truth.seconds[clip] - seconds))
            clip_counts = Counts(*(array[clip, label] for array in counts))
            examples.append(
                Example(truth.classes[label], kind, truth.clips[clip], start, seconds, clip_counts)
            )
    return examples
