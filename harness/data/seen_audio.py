"""The audio that a model trained or selected on, by content and without file names."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence

from harness.data.dataset import Recording, merge_spans

SeenAudio = Mapping[str, Sequence[Sequence[float]]]
"""By the hash of a file's samples, (start, end) in seconds."""


def merge_seen_audio(*parts: SeenAudio) -> dict[str, tuple[tuple[float, float], ...]]:
    """Return the union of `parts`."""
    spans: dict[str, list[Sequence[float]]] = defaultdict(list)
    for part in parts:
        for content_hash in part:
            spans[content_hash] += part[content_hash]
    return {content_hash: merge_spans(spans[content_hash]) for content_hash in sorted(spans)}


def list_seen_audio(recordings: Iterable[Recording]) -> SeenAudio:
    """Return the spans of `recordings`, except silent ones, whose hash identifies nothing."""
    return merge_seen_audio(*({r.content_hash: [r.span]} for r in recordings if not r.silent))
