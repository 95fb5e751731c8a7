"""The embeddings of a search's recordings: one store entry for each, with a byte a value."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import partial
from itertools import groupby
from pathlib import Path

import numpy as np
from rich.progress import track

from harness.audio import AudioError, AudioFile
from harness.data.windows.extraction import Window, extract_windows
from harness.data.windows.time_grid import CrossFade, TimeGrid
from harness.experiment.store import Store
from harness.formatting import create_console
from harness.search.classifier import Frames
from harness.search.model import SearchModel
from harness.storage.hashing import hash_json

STORE_KIND = "embeddings"
EMBEDDINGS_FILENAME = "embeddings.int8"
QUANTIZATION_SCALE = 127
"""Embeddings have unit norm, so no value exceeds 1."""


@dataclass(frozen=True)
class IndexEntry:
    """One recording's embeddings on disk, [frame_count, size]."""

    path: Path
    frame_count: int
    size: int
    duration: float

    def read(self, start: int, stop: int) -> Frames:
        count = (min(stop, self.frame_count) - start) * self.size
        values = np.fromfile(self.path, np.int8, count, offset=start * self.size)
        return np.multiply(values, 1 / QUANTIZATION_SCALE, dtype=np.float32).reshape(-1, self.size)


def build_index(
    recordings: Mapping[str, AudioFile],
    content_hashes: Mapping[str, str],
    model: SearchModel,
    store: Store,
    quiet: bool,
) -> tuple[dict[str, IndexEntry], list[AudioError]]:
    """Embed the `recordings` that `store` lacks. Return all entries, and the decoding errors."""
    keys = {
        name: f"{STORE_KIND}-{hash_json([model.embedding_key, content_hashes[name]])}"
        for name in recordings
    }
    names_by_key = {key: name for name, key in keys.items()}
    pending = [name for key, name in names_by_key.items() if not store.has(key)]
    errors: dict[int, AudioError] = {}

    def write_entry(index: int, windows: Iterator[Window], directory: Path) -> None:
        with (directory / EMBEDDINGS_FILENAME).open("wb") as file:
            for embeddings in _stitch_embeddings(windows, model):
                file.write(np.rint(embeddings * QUANTIZATION_SCALE).astype(np.int8).data)
        if index in errors:
            raise errors[index]

    audio = [recordings[name] for name in pending]
    console = create_console(quiet or not pending)
    console.print(f"Embedding {len(pending)} of {len(recordings)} recordings.")
    windows = track(
        extract_windows(enumerate(audio), {"": model.extractor}, errors.__setitem__),
        "",
        sum(len(model.grid.get_window_starts(item.duration)) for item in audio),
        console=console,
        transient=True,
        disable=not console.is_terminal,
    )
    for index, group in groupby(windows, lambda window: window.recording):
        try:
            store.build(keys[pending[index]], STORE_KIND, {}, partial(write_entry, index, group))
        except AudioError as error:
            errors[index] = error
    failed_keys = {keys[pending[index]] for index in errors}
    entries = {
        name: IndexEntry(
            store.path(key) / EMBEDDINGS_FILENAME,
            model.grid.count_frames(recordings[name].duration),
            model.probe.projection.out_features,
            recordings[name].duration,
        )
        for name, key in keys.items()
        if key not in failed_keys
    }
    return entries, list(errors.values())


def _stitch_embeddings(windows: Iterator[Window], model: SearchModel) -> Iterator[Frames]:
    """Yield the consecutive embeddings of one recording, with its windows cross-faded."""
    cross_fade = CrossFade(model.grid, model.probe.projection.out_features)
    for index, window in enumerate(windows):
        span = model.grid.get_window_span(index, model.grid.count_frames(window.duration))
        yield cross_fade.add_window(model.embed(window.extracted[""]), *span)


def read_span(entry: IndexEntry, grid: TimeGrid, onset: float, offset: float) -> Frames:
    """Return the embeddings from `onset` to `offset` seconds: at least one frame."""
    start, stop = grid.get_frame_span(onset, offset)
    return entry.read(min(start, entry.frame_count - 1), stop)


def sample_background(entries: list[IndexEntry], count: int) -> Frames:
    """Return `count` frames drawn uniformly from `entries`, with a fixed seed."""
    starts = np.cumsum([0, *(entry.frame_count for entry in entries)])
    positions = np.random.default_rng(0).integers(starts[-1], size=count)
    indices = np.searchsorted(starts, positions, side="right") - 1
    pairs = zip(indices.tolist(), (positions - starts[indices]).tolist(), strict=True)
    return np.concatenate([entries[index].read(frame, frame + 1) for index, frame in pairs])
