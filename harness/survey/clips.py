"""Chooses detections, names their clips, and cuts them out of the recordings."""

import io
import re
from collections.abc import Iterable
from itertools import count
from pathlib import Path

import numpy as np
import pandas as pd
import soundfile
from numpy.typing import ArrayLike

from harness.audio import Samples
from harness.errors import HarnessError
from harness.tables.names import normalize_unicode

MAX_NAME_BYTES = 150
_UNSAFE_CHARACTERS = re.compile(r'[\x00-\x1f<>:"/\\|?*]|^[. ~]|[. ]$')
_WINDOWS_DEVICE = re.compile(r"(con|prn|aux|nul|com\d|lpt\d)(\.|$)", re.IGNORECASE)


def select_events(
    events: pd.DataFrame, best: int | None, sample: int | None, seed: int
) -> pd.DataFrame:
    """Return each class's `best` most confident events, or a random `sample` of them, or all."""
    events = events.sort_values(["event_label", "filename", "onset", "offset"], ignore_index=True)
    if best is not None and len(events):
        if "confidence" not in events:
            raise HarnessError("--best needs a confidence in every row of the table.")
        ranked = events.sort_values("confidence", ascending=False, kind="stable")
        return ranked.groupby("event_label").head(best).sort_index()
    if sample is not None:
        shuffled = events.iloc[np.random.default_rng(seed).permutation(len(events))]
        return shuffled.groupby("event_label").head(sample).sort_index()
    return events


def name_clips(events: pd.DataFrame, classes: Iterable[str]) -> list[str]:
    """Return each event's path, unique even on a file system that ignores letter case."""
    taken_names: set[str] = set()

    def claim_name(name: str) -> str:
        candidates = (f"{name}~{number}" if number > 1 else name for number in count(1))
        name = next(c for c in candidates if normalize_unicode(c).casefold() not in taken_names)
        taken_names.add(normalize_unicode(name).casefold())
        return name

    directories = {name: claim_name(_sanitize_name(name)) for name in classes}
    names = []
    for filename, onset, label in events[["filename", "onset", "event_label"]].itertuples(False):
        stem = _sanitize_name(Path(filename).with_suffix("").as_posix())
        names.append(claim_name(f"{directories[label]}/{stem}_{onset:09.3f}s") + ".wav")
    return names


def write_clip(path: Path, samples: Samples, sample_rate: int) -> None:
    """Write a WAV file in the smallest sample format that holds `samples` exactly."""
    encoded: ArrayLike = samples
    subtype = "FLOAT"
    is_in_range = np.all((samples >= -1) & (samples < 1))
    for bit_depth in 24, 16:
        if is_in_range and not np.any(samples * 2 ** (bit_depth - 1) % 1):
            encoded, subtype = (samples * 2**31).astype(np.int32), f"PCM_{bit_depth}"
    content = io.BytesIO()  # libsndfile's own errors for a file do not name their cause
    soundfile.write(content, encoded, sample_rate, subtype, format="WAV")
    path.write_bytes(content.getbuffer())


def _sanitize_name(text: str) -> str:
    shortened = text.encode()[-MAX_NAME_BYTES:].decode(errors="ignore")
    name = _UNSAFE_CHARACTERS.sub("_", shortened)
    return f"_{name}" if _WINDOWS_DEVICE.match(name) or not name else name
