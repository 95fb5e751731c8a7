"""Rules for the resolution in time and frequency. Each returns its value with the reason."""

import math
from statistics import median
from typing import Generic, NamedTuple, TypeVar

from harness import DatasetProfile

DCASE_COLLAR = 0.2
MIN_DURATION_FOR_DCASE_COLLAR = 0.5
TIGHT_COLLARS = (0.002, 0.005, 0.01, 0.02, 0.05, 0.1)
COLLAR_FRACTION = 0.2
"""Of the typical event's duration, as in DCASE's tolerance for offsets."""
MIN_FRAME_SECONDS, MAX_FRAME_SECONDS = 0.001, 0.064
FRAMES_PER_EVENT = 3
SAMPLE_RATES = (1000, 2000, 4000, 8000, 16000, 22050, 32000, 48000, 96000, 192000, 384000, 768000)
BAND_MARGIN = 1.25
"""The factor by which the features extend beyond each end of the events' band."""
WINDOW_HOPS, MAX_WINDOW_HOPS = 320, 640
MAX_WINDOW_SECONDS = 10.0

Value = TypeVar("Value")


class Decision(NamedTuple, Generic[Value]):
    value: Value
    reason: str


def format_seconds(seconds: float) -> str:
    return f"{seconds:.3g} s" if seconds >= 1 else f"{1000 * seconds:.3g} ms"


def get_typical_durations(profile: DatasetProfile) -> list[float]:
    """Return the median event duration in seconds of each class that has event times.

    Point labels have no duration, so half the median gap between them is used instead. Without a
    `strong` split the result is empty, because tags cannot train the short frames and windows that
    short events in `select` would lead to.
    """
    if "strong" not in profile.hours:
        return []
    durations = []
    for statistics in profile.classes.values():
        if statistics.durations and statistics.durations.median > MIN_FRAME_SECONDS:
            durations.append(statistics.durations.median)
        elif statistics.gaps:
            durations.append(statistics.gaps.median / 2)
    return durations


def choose_collar(profile: DatasetProfile) -> Decision[float]:
    durations = get_typical_durations(profile)
    if not durations:
        return Decision(DCASE_COLLAR, "DCASE's collar, since no training event has a duration.")
    typical = median(durations)
    evidence = f"The typical event lasts {format_seconds(typical)}"
    if typical >= MIN_DURATION_FOR_DCASE_COLLAR:
        return Decision(DCASE_COLLAR, f"{evidence}, which suits DCASE's collar of 200 ms.")
    collar = max(
        (collar for collar in TIGHT_COLLARS if collar <= COLLAR_FRACTION * typical),
        default=TIGHT_COLLARS[0],
    )
    return Decision(collar, f"{evidence}, too short for DCASE's collar of 200 ms.")


def choose_frame_seconds(profile: DatasetProfile, collar: float) -> Decision[float]:
    shortest = min(get_typical_durations(profile), default=math.inf)
    seconds = min(MAX_FRAME_SECONDS, collar / 2, shortest / FRAMES_PER_EVENT)
    seconds = max(MIN_FRAME_SECONDS, seconds)
    reason = f"Output frames of {format_seconds(seconds)} resolve a collar of "
    reason += format_seconds(collar)
    if math.isfinite(shortest):
        reason += f" and the shortest class's events of {format_seconds(shortest)}"
    return Decision(seconds, f"{reason}.")


def choose_band(profile: DatasetProfile) -> Decision[tuple[float, float]]:
    """Return the lowest and the highest frequency in Hz that the features should cover."""
    nyquist_hz = min(max(profile.sample_rates), SAMPLE_RATES[-1]) / 2
    bands = {name: statistics.band_hz for name, statistics in profile.classes.items()}
    for name, band in bands.items():
        if band is None:
            reason = f"The band of '{name}' is unknown, so the recordings' whole band is kept."
            return Decision((0, nyquist_hz), reason)
    low_hz = min(band[0] for band in bands.values() if band)
    high_hz = max(band[1] for band in bands.values() if band)
    return Decision(
        (round(low_hz / BAND_MARGIN), min(nyquist_hz, round(high_hz * BAND_MARGIN))),
        f"Events exceed the background from {low_hz:,.0f} to {high_hz:,.0f} Hz.",
    )


def find_sample_rate(profile: DatasetProfile, high_hz: float) -> int:
    """Return the lowest common or recorded sample rate that can represent `high_hz`."""
    rates = [*SAMPLE_RATES, *profile.sample_rates]
    return min((rate for rate in rates if rate >= 2 * high_hz), default=SAMPLE_RATES[-1])


def choose_window_seconds(profile: DatasetProfile, hop_seconds: float) -> Decision[float]:
    longest = max(get_typical_durations(profile), default=MAX_WINDOW_SECONDS)
    seconds = min(max(WINDOW_HOPS * hop_seconds, 2 * longest), MAX_WINDOW_HOPS * hop_seconds)
    recording_seconds = math.ceil(round(10 * profile.recording_durations.high, 3)) / 10
    if recording_seconds < min(seconds, MAX_WINDOW_SECONDS):
        return Decision(recording_seconds, "Nine in ten recordings fit into one window.")
    seconds = round(min(seconds, MAX_WINDOW_SECONDS), 3)
    return Decision(seconds, f"A window holds {round(seconds / hop_seconds)} feature frames.")
