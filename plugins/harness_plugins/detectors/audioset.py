"""The detectors of AudioSet's classes, which need no training."""

from typing import Any

from harness_plugins.encoders.frame_mn10 import network as frame_mn10
from harness_plugins.encoders.yamnet import network as yamnet
from harness_plugins.models.yamnet import YAMNetClassifier


def describe_audioset_detector() -> dict[str, Any]:
    """YAMNet's 521 AudioSet classes, every 160 ms."""
    decoder = {"name": "median_filter", "options": {"frames": 3, "threshold": 0.2}}
    frame_samples = yamnet.MEL_HOP * YAMNetClassifier.stride
    return _describe("yamnet", yamnet.read_class_names(), frame_samples, 64, decoder, {})


def describe_audioset_strong_detector() -> dict[str, Any]:
    """frame_mn10's 447 AudioSet classes, every 40 ms."""
    classes = frame_mn10.read_class_names()
    decoder = {"name": "boxes", "options": {"step_frames": [6], "gap_ratio": [2], "tag_power": [0]}}
    state = {"settings": [], "thresholds": [0.2] * len(classes)}
    frame_samples = frame_mn10.MEL_HOP * frame_mn10.STRIDE
    return _describe("frame_mn10", classes, frame_samples, 250, decoder, state)


def _describe(
    model_name: str,
    classes: list[str],
    frame_samples: int,
    window_frames: int,
    decoder: dict[str, Any],
    decoder_state: dict[str, Any],
) -> dict[str, Any]:
    member = {
        "model": {"name": model_name, "options": {}},
        "features": {"main": {"name": f"{model_name}_mel", "options": {}}},
    }
    return {
        "classes": classes,
        "grid": {
            "sample_rate": 16000,
            "frame_samples": frame_samples,
            "window_samples": window_frames * frame_samples,
            "window_frames": window_frames,
            "fixed_hop": True,
        },
        "members": [member],
        "ensembler": None,
        "decoder": decoder,
        "decoder_state": decoder_state,
        "about": {},
    }
