"""Leaves the audio that a model trained or selected on out of a test set."""

import logging
from collections.abc import Mapping, Sequence

from harness.errors import HarnessError, format_count
from harness.scoring.ground_truth import Truth
from harness.tables import ALL_CLASSES, Event, Events

_TOLERANCE_SECONDS = 1e-3

logger = logging.getLogger(__name__)


def mask_seen_audio(
    truth: Truth,
    origins: Mapping[str, tuple[str, float, float]],
    seen_audio: Mapping[str, Sequence[Sequence[float]]],
) -> Truth:
    """Return `truth` without `seen_audio`, and log a warning with the amount if there is any.

    `origins` has each clip's content hash, and its start and end in that file, in seconds.
    """
    events, annotated = truth.unmerged_events.group_by_clip(), dict(truth.annotated)
    unknown = truth.unknown.group_by_clip() if truth.unknown else {}
    seen_seconds = {}
    for clip, (content_hash, first, last) in origins.items():
        spans = [
            (max(s, first) - first, min(e, last) - first)
            for s, e in seen_audio.get(content_hash, ())
        ]
        spans = [(start, end) for start, end in spans if end - start > _TOLERANCE_SECONDS]
        if not spans:
            continue
        seen_seconds[clip] = sum(end - start for start, end in spans)
        if not truth.has_times or seen_seconds[clip] > last - first - _TOLERANCE_SECONDS:
            seen_seconds[clip], annotated[clip] = last - first, ()
            continue
        for start, end in spans:
            # An event that is partly seen is left out whole.
            seen = {e for e in events[clip] if e.onset <= end and e.offset >= start}
            events[clip] = [event for event in events[clip] if event not in seen]
            unknown.setdefault(clip, []).extend([Event(start, end, ALL_CLASSES), *sorted(seen)])
    if not seen_seconds:
        return truth
    masked = truth.replace(
        events=Events.from_clips(events, truth.classes),
        annotated=annotated,
        unknown=Events.from_clips(unknown),
    )
    if not len(masked.events):
        raise HarnessError(
            "The model trained or selected on all labelled events, so none is left to score. "
            "`harness score MODEL --include-seen` scores them anyway."
        )
    total_seconds = sum(last - first for _, first, last in origins.values())
    logger.warning(
        f"Left out {sum(seen_seconds.values()):.1f} of {total_seconds:.1f} s, in "
        f"{format_count(len(seen_seconds), 'clip')}, that the model trained or selected on. "
        "`harness score MODEL --include-seen` scores them anyway."
    )
    return masked
