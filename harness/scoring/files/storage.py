"""A truth and an output in one `.npz` file, from which any score can be computed again."""

import io
import json
import zipfile
import zlib
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from harness.errors import HarnessError
from harness.scoring.frame_scores import FrameScores
from harness.scoring.ground_truth import Truth
from harness.scoring.output import Output
from harness.storage.files import AnyPath, check_format_version
from harness.tables import Events

FORMAT = 1

_EVENT_ARRAYS = ("clip", "label", "onset", "offset", "confidence")


def save_scored(path: AnyPath, truth: Truth, output: Output) -> None:
    """Write `truth` and `output` to the file `path`, whatever its extension."""
    Path(path).write_bytes(serialize_scored(truth, output))


def serialize_scored(truth: Truth, output: Output) -> bytes:
    """Return the content of the file that `save_scored` writes."""
    arrays: dict[str, Any] = {}

    def add_events(key: str, events: Events) -> dict[str, Any]:
        for name in _EVENT_ARRAYS:
            array = getattr(events, name)
            if array is not None:
                arrays[f"{key}.{name}"] = array
        return {"key": key, "clips": events.clips, "classes": events.classes}

    scores, events = output.scores, output.given_events
    if scores is not None:
        arrays["frames"], arrays["starts"] = scores.frames, scores.starts
        arrays["boundaries"] = np.concatenate(scores.boundaries)
        arrays["thresholds"] = output.thresholds
    contents = {
        "format": FORMAT,
        "truth": add_events("truth", truth.unmerged_events),
        "has_times": truth.has_times,
        "merges": truth.merges,
        "merge_overlaps": truth.merge_overlaps,
        "unknown": truth.unknown and add_events("unknown", truth.unknown),
        "durations": None if truth.durations is None else truth.seconds.tolist(),
        "groups": truth.groups,
        "annotated": truth.annotated,
        "scores": None if scores is None else {"clips": scores.clips, "classes": scores.classes},
        "events": None if events is None else add_events("events", events),
        "points": [add_events(f"point{i}", point) for i, point in enumerate(output.given_points)],
    }
    buffer = io.BytesIO()
    np.savez(buffer, contents=np.frombuffer(json.dumps(contents).encode(), np.uint8), **arrays)
    return buffer.getvalue()


def load_scored(path: AnyPath) -> tuple[Truth, Output]:
    """Read a file that `save_scored` wrote."""
    try:
        with Path(path).open("rb") as stream, np.load(stream, allow_pickle=False) as arrays:
            contents = json.loads(arrays["contents"].tobytes())
            check_format_version(Path(path), contents["format"], FORMAT)
            return _load_truth(contents, arrays), _load_output(contents, arrays)
    except OSError as error:
        raise HarnessError(f"Cannot read {path}: {error.strerror or error}.") from None
    except (ValueError, LookupError, TypeError, EOFError, zipfile.BadZipFile, zlib.error):
        raise HarnessError(f"{path} is corrupt, or is not a file of saved scores.") from None


def _load_events(entry: Mapping[str, Any], arrays: Mapping[str, Any]) -> Events:
    keys = {name: f"{entry['key']}.{name}" for name in _EVENT_ARRAYS}
    columns = {name: arrays[key] for name, key in keys.items() if key in arrays}
    return Events(entry["clips"], entry["classes"], **columns)


def _load_truth(contents: Mapping[str, Any], arrays: Mapping[str, Any]) -> Truth:
    events, seconds = _load_events(contents["truth"], arrays), contents["durations"]
    durations = None if seconds is None else dict(zip(events.clips, seconds, strict=True))
    unknown = contents.get("unknown")
    truth = Truth(
        events,
        durations,
        contents["groups"],
        contents["annotated"],
        unknown and _load_events(unknown, arrays),
        merge_overlaps=contents.get("merge_overlaps", True),
        has_times=contents["has_times"],
    )
    if "merge_overlaps" not in contents:  # Release 0.1.0 saved the events after merging.
        truth.merges = contents["merges"]
    return truth


def _load_output(contents: Mapping[str, Any], arrays: Mapping[str, Any]) -> Output:
    scores = None
    names = contents["scores"]
    if names:
        splits = arrays["starts"][1:-1]
        boundaries = np.split(arrays["boundaries"], splits + np.arange(1, len(splits) + 1))
        values = np.split(arrays["frames"], splits)
        scores = FrameScores(names["clips"], names["classes"], values, boundaries)
    return Output(
        scores,
        0.5 if scores is None else arrays["thresholds"],
        contents["events"] and _load_events(contents["events"], arrays),
        [_load_events(entry, arrays) for entry in contents["points"]],
    )
