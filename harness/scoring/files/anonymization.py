"""Replace clip and group names by numbers, for results on confidential data."""

from collections.abc import Iterable
from dataclasses import replace

from harness.scoring.alignment import align_output
from harness.scoring.frame_scores import FrameScores
from harness.scoring.ground_truth import Truth
from harness.scoring.output import Output
from harness.tables import Events


def anonymize_clips(truth: Truth, output: Output) -> tuple[Truth, Output]:
    """Return an aligned truth and output with numbered clips and groups, and the same scores."""
    truth, output = align_output(truth, output)
    clips = _number_names(truth.clips, "clip")
    groups = _number_names((truth.groups or {}).values(), "group")

    def rename_clips(events: Events) -> Events:
        names = tuple(clips[clip] for clip in events.clips)
        return replace(events, clips=names, source=None, line=None)

    anonymous_truth = truth.replace(
        events=rename_clips(truth.unmerged_events),
        durations=truth.durations and {clips[clip]: s for clip, s in truth.durations.items()},
        groups=truth.groups and {clips[clip]: groups[g] for clip, g in truth.groups.items()},
        annotated={clips[clip]: classes for clip, classes in truth.annotated.items()},
        unknown=truth.unknown and rename_clips(truth.unknown),
    )
    scores = output.scores
    return anonymous_truth, Output(
        scores
        and FrameScores(anonymous_truth.clips, scores.classes, scores.values, scores.boundaries),
        output.thresholds,
        None if output.given_events is None else rename_clips(output.given_events),
        [rename_clips(point) for point in output.given_points],
    )


def _number_names(names: Iterable[str], prefix: str) -> dict[str, str]:
    """Number `names` in sorted order, which the bootstrap's resamples depend on."""
    return {name: f"{prefix}{number:08d}" for number, name in enumerate(sorted(set(names)), 1)}
