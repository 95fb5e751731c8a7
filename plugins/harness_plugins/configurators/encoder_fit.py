"""The rule for whether a stage's pretrained encoder suits the data."""

from typing import Any

from harness import DatasetProfile
from harness_plugins.configurators.resolution import Decision, choose_band, format_seconds


def check_encoder_fit(
    profile: DatasetProfile, encoder: Any, frame_seconds: float
) -> Decision[bool]:
    """Compare the events with the class `encoder`. `frame_seconds` is the frame that they need."""
    if not (hasattr(encoder, "hop") and hasattr(encoder, "sample_rate")):
        return Decision(False, "The encoder's class does not state its `hop` and `sample_rate`.")
    hop_seconds, nyquist_hz = encoder.hop / encoder.sample_rate, encoder.sample_rate / 2
    if hop_seconds > frame_seconds:
        return Decision(
            False, f"The encoder's frames of {format_seconds(hop_seconds)} are too long."
        )
    if choose_band(profile).value[1] <= nyquist_hz / 2:
        return Decision(False, "The events fill at most half of the encoder's band.")
    for name, statistics in profile.classes.items():
        if statistics.band_hz and statistics.band_hz[0] > nyquist_hz / 2:
            return Decision(False, f"'{name}' is near or above the top of the encoder's band.")
    return Decision(True, "The encoder's frames and band suit the events.")
