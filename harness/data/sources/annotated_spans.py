"""Restricts recordings to the spans of them that were annotated."""

from collections.abc import Collection, Sequence
from math import inf
from pathlib import Path

from harness.data.dataset import Recording
from harness.data.sources.audio_index import AudioIndex
from harness.tables.clip_tables import read_spans


def crop_to_annotated_spans(
    recordings: Sequence[Recording], path: Path, audio: AudioIndex, missing: Collection[str]
) -> list[Recording]:
    """Return each span in the table at `path` as a clip. An unlisted recording stays whole.

    `missing` holds the clip names that are already known to have no file in `audio`.
    """
    spans = read_spans(path)
    names = audio.match_table(spans.clips)
    durations: dict[str | None, float] = {r.name: r.audio.duration for r in recordings}
    for index, clip in enumerate(spans.clips[i] for i in spans.clip.tolist()):
        if clip in names and names[clip] is None and clip not in missing:
            raise spans.make_error(index, f"has no audio file in {audio.root}.")
        if spans.onset[index] >= min(spans.offset[index], durations.get(names.get(clip), inf)):
            raise spans.make_error(index, "is empty, or starts after the recording ends.")
    matched_spans = spans.rename_clips({clip: name for clip, name in names.items() if name})
    spans_by_name = matched_spans.merged()[0].group_by_clip()
    clips = []
    for recording in recordings:
        crops = [
            recording.crop(span.onset, min(span.offset, recording.audio.duration))
            for span in spans_by_name.get(recording.name, ())
        ]
        clips += crops or [recording]
    return clips
