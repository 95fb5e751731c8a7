from typing import Any

from harness_plugins.encoders.yamnet.model_file import read_class_names
from harness_plugins.encoders.yamnet.network import MEL_HOP, SAMPLE_RATE
from harness_plugins.models.yamnet import YAMNetClassifier

WINDOW_FRAMES = 64


def describe_audioset_detector() -> dict[str, Any]:
    """YAMNet's 521 AudioSet classes, with no training."""
    frame_samples = MEL_HOP * YAMNetClassifier.stride
    member = {
        "model": {"name": "yamnet", "options": {}},
        "features": {"main": {"name": "yamnet_mel", "options": {}}},
    }
    return {
        "classes": read_class_names(),
        "grid": {
            "sample_rate": SAMPLE_RATE,
            "frame_samples": frame_samples,
            "window_samples": WINDOW_FRAMES * frame_samples,
            "window_frames": WINDOW_FRAMES,
            "fixed_hop": True,
        },
        "members": [member],
        "ensembler": None,
        "decoder": {"name": "median_filter", "options": {"frames": 3, "threshold": 0.2}},
        "decoder_state": {},
        "about": {},
    }
