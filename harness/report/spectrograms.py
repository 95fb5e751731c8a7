"""Spectrograms, with events drawn in lanes below them."""

from collections.abc import Mapping, Sequence
from pathlib import Path

import matplotlib
import numpy as np
from matplotlib.figure import Figure
from matplotlib.patches import Patch

from harness.audio import AudioFile, Samples
from harness.inference.base import BaseDetector
from harness.report.figures import literal_text, save_png, shorten_name
from harness.tables import Event

PAGE_SECONDS = 60
MAX_PAGES = 60

_COLUMN_COUNT = 800
_WINDOW_COLUMNS = 4
_MAX_WINDOW_SECONDS = 0.04
_MIN_BAND_BINS = 40
"""The STFT window spans `_WINDOW_COLUMNS` columns, up to `_MAX_WINDOW_SECONDS`, but it is always
long enough to resolve the band into this many bins."""
_DYNAMIC_RANGE_DB = 70
_COLOUR_MAP = matplotlib.colormaps["gray_r"].resampled(32)
"""Few grey levels keep the image small."""
_COLOURS = {"reference": "#1b7837", "detected": "#d95f02"}


def compute_spectrogram(
    samples: Samples, sample_rate: int, band_hz: tuple[float, float]
) -> Samples:
    """Return `[bins, columns]` in dB, for the bins within `band_hz`.

    A column is the maximum over its frames, so that short sounds stay visible.
    """
    column_seconds = len(samples) / sample_rate / _COLUMN_COUNT
    window_seconds = max(
        min(_WINDOW_COLUMNS * column_seconds, _MAX_WINDOW_SECONDS),
        _MIN_BAND_BINS / (band_hz[1] - band_hz[0]),
    )
    window_size = round(window_seconds * sample_rate)
    hop = max(1, min(window_size // 2, len(samples) // _COLUMN_COUNT))
    padded = np.pad(samples, (window_size // 2, window_size - window_size // 2))
    frames = np.lib.stride_tricks.sliding_window_view(padded, window_size)[::hop]
    fft_size = 2 ** (window_size - 1).bit_length()
    spectra = np.fft.rfft(frames * np.hanning(window_size).astype(np.float32), fft_size)
    frequencies = np.fft.rfftfreq(fft_size, 1 / sample_rate)
    magnitudes = np.abs(spectra[:, (frequencies >= band_hz[0]) & (frequencies <= band_hz[1])])
    starts = np.unique(np.linspace(0, len(frames), _COLUMN_COUNT, endpoint=False).astype(int))
    return 20 * np.log10(np.maximum.reduceat(magnitudes, starts).T + 1e-6)


@literal_text
def create_clip_figure(
    samples: Samples,
    sample_rate: int,
    band_hz: tuple[float, float],
    start: float,
    title: str,
    events: Mapping[str, Sequence[Event]],
) -> Figure:
    """Plot `samples`, which begin `start` seconds into their clip, above one lane per class.

    `events` has the key `detected`, and optionally `reference`. Its times are within the clip.
    """
    end = start + len(samples) / sample_rate
    visible = {
        kind: [event for event in rows if event.offset >= start and event.onset <= end]
        for kind, rows in events.items()
    }
    classes = sorted({event.event_label for rows in visible.values() for event in rows})
    lane_count = max(len(classes), 1)
    height = 3.1 + 0.3 * lane_count
    figure = Figure(figsize=(10, height))
    image_axes, lane_axes = figure.subplots(2, sharex=True, height_ratios=[2.2, 0.3 * lane_count])
    figure.subplots_adjust(0.19, 0.5 / height, 0.98, 1 - 0.35 / height, hspace=0.05)

    decibels = compute_spectrogram(samples, sample_rate, band_hz)
    floor, ceiling = np.quantile(decibels, (0.1, 0.9995))
    image_axes.imshow(
        decibels,
        _COLOUR_MAP,
        vmin=max(floor, ceiling - _DYNAMIC_RANGE_DB),
        vmax=ceiling + 1,
        extent=(start, end, band_hz[0] / 1000, band_hz[1] / 1000),
        aspect="auto",
        origin="lower",
        interpolation_stage="data",
    )
    image_axes.set_ylabel("kHz")
    image_axes.set_title(shorten_name(title, 70), loc="left", fontsize=10)
    handles = [Patch(color=_COLOURS[kind], label=kind) for kind in visible]
    image_axes.legend(
        handles=handles, loc="lower right", bbox_to_anchor=(1, 0.98), ncols=2, frameon=False
    )

    thickness = 0.8 / len(visible)
    min_length = 2 * (end - start) / _COLUMN_COUNT
    for index, (kind, rows) in enumerate(visible.items()):
        for lane, name in enumerate(classes):
            lane_events = [event for event in rows if event.event_label == name]
            bars = [(e.onset, max(e.offset - e.onset, min_length)) for e in lane_events]
            extent = (lane - 0.4 + index * thickness, thickness)
            lane_axes.broken_barh(bars, extent, facecolor=_COLOURS[kind])
    lane_axes.set_yticks(range(len(classes)), [shorten_name(name, 24) for name in classes], size=9)
    lane_axes.set(xlim=(start, end), ylim=(lane_count - 0.5, -0.5), xlabel="Time (s)")
    lane_axes.ticklabel_format(axis="x", useOffset=False)
    return figure


def plot_recording(
    audio: AudioFile, name: str, detections: Sequence[Event], detector: BaseDetector, stem: Path
) -> None:
    """Save `stem`.png; for a long recording, one image per minute that contains an onset."""
    sample_rate = detector.grid.sample_rate
    pages = sorted({int(event.onset // PAGE_SECONDS) for event in detections})[:MAX_PAGES] or [0]
    title = shorten_name(name, 40)
    if detector.metadata.get("demo_data"):
        title += " (model trained on demo data)"
    stem.parent.mkdir(parents=True, exist_ok=True)
    for start in (page * PAGE_SECONDS for page in pages):
        samples = audio.span(start, PAGE_SECONDS).read(sample_rate)
        figure = create_clip_figure(
            samples, sample_rate, (0, sample_rate / 2), start, title, {"detected": detections}
        )
        suffix = f".{start:06d}s.png" if audio.duration > PAGE_SECONDS else ".png"
        save_png(figure, Path(f"{stem}{suffix}"))
