"""The JSON fields that a model directory and an ONNX file share. It does not import torch."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import asdict
from pathlib import Path
from typing import Any

from harness.data.seen_audio import merge_seen_audio
from harness.data.windows.time_grid import TimeGrid
from harness.errors import HarnessError
from harness.inference.base import BaseDetector
from harness.inference.operating_points import SavedCurves
from harness.registry import PluginSpec, Registry
from harness.registry.options import OptionError

FORMAT = 2
"""Format 1 has evenly spaced windows, and neither checksums nor precision-recall curves."""


def serialize_fields(detector: BaseDetector) -> dict[str, Any]:
    """Return the fields of `BaseDetector` as JSON values."""
    return {
        "format": FORMAT,
        "classes": list(detector.classes),
        "grid": asdict(detector.grid),
        "decoder": detector.decoder_spec.to_json(),
        "decoder_state": detector.decoder.state_dict(),
        "about": dict(detector.metadata),
        "curves": detector.curves.to_json() if detector.curves else None,
        "seen_audio": dict(detector.seen_audio),
    }


def deserialize_fields(config: Mapping[str, Any], registry: Registry) -> dict[str, Any]:
    """Invert `serialize_fields`: return the keyword arguments of `BaseDetector`."""
    decoder_spec = PluginSpec("decoders", config["decoder"]["name"], config["decoder"]["options"])
    decoder = registry.build(decoder_spec)
    decoder.load_state_dict(config["decoder_state"])
    curves = config.get("curves")
    return {
        "classes": config["classes"],
        "grid": TimeGrid(**config["grid"]),
        "decoder": decoder,
        "decoder_spec": decoder_spec,
        "metadata": config["about"],
        "curves": SavedCurves.from_json(curves) if curves else None,
        "seen_audio": merge_seen_audio(config.get("seen_audio", {})),
    }


@contextmanager
def translate_load_errors(path: Path, *backend_errors: type[Exception]) -> Iterator[None]:
    """Raise `HarnessError` for the exceptions that a corrupt model at `path` causes."""
    error_types: tuple[type[Exception], ...] = (
        LookupError,
        TypeError,
        ValueError,
        AttributeError,
        *backend_errors,
    )
    try:
        yield
    except OptionError as error:
        raise HarnessError(
            f"{path} needs a plugin that is missing or has other options: {error} "
            "Install the package that provides it, or name its file with --plugins."
        ) from None
    except error_types as error:
        raise HarnessError(f"{path} is corrupt, or its plugins have changed: {error!r}") from error
