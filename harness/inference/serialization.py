"""A saved model is a directory of JSON and safetensors files. Loading it runs no code from it."""

import hashlib
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import safetensors.torch
import torch

from harness.errors import HarnessError
from harness.inference.detector import Detector
from harness.inference.network import FeatureModel, ModelConfig
from harness.inference.saved_fields import (
    FORMAT,
    deserialize_fields,
    serialize_fields,
    translate_load_errors,
)
from harness.registry import PluginSource, PluginSpec, Registry
from harness.runtime import place, resolve_device
from harness.storage.files import AnyPath, read_versioned_json, write_json
from harness.storage.hashing import hash_file, hash_json

MODEL_CONFIG_FILENAME = "model.json"


def save_model(detector: Detector, directory: Path) -> None:
    """Write `model.json`, and one weights file for each network."""
    directory.mkdir(parents=True, exist_ok=True)
    checksums = []
    for index, network in enumerate(detector.networks):
        # Copies, because safetensors rejects views, such as the weights of a cuDNN GRU.
        weights = {
            name: value.cpu().clone(memory_format=torch.contiguous_format)
            for name, value in network.state_dict().items()
        }
        content = safetensors.torch.save(weights)
        _get_weights_path(directory, index).write_bytes(content)
        checksums.append(hashlib.sha256(content).hexdigest())
    config = {
        "format": FORMAT,
        "members": [network.model_config.to_json() for network in detector.networks],
        "weights_sha256": checksums,
        "licences": [network.licences for network in detector.networks],
        "ensembler": detector.ensembler_spec.to_json() if detector.ensembler_spec else None,
        **serialize_fields(detector),
    }
    write_json(directory / MODEL_CONFIG_FILENAME, config)


def hash_model(directory: Path) -> str:
    """Hash the configuration and the weights of a saved model."""
    paths = [directory / MODEL_CONFIG_FILENAME, *sorted(directory.glob("member-*.safetensors"))]
    return hash_json([hash_file(path) for path in paths])


def load_model(
    model: AnyPath, device: str | torch.device = "auto", plugins: Sequence[PluginSource] = ()
) -> Detector:
    """Load a model directory, or the `detectors` plugin named `model`, onto `device`.

    `plugins` are the local `.py` files or the classes of any plugins that are not installed.
    """
    directory = Path(model)
    registry = Registry.discover(plugins)
    pretrained_names = registry.registrations.get("detectors", {})
    is_saved = (directory / MODEL_CONFIG_FILENAME).is_file()
    if is_saved:
        config = read_versioned_json(directory / MODEL_CONFIG_FILENAME, FORMAT)
    elif str(model) in pretrained_names:
        config = {**registry.create("detectors", str(model), {}), "format": FORMAT}
    else:
        alternatives = "".join(f", or '{name}'" for name in pretrained_names)
        raise HarnessError(
            f"{directory} is not a saved model: it has no {MODEL_CONFIG_FILENAME}. Give a "
            f"directory under a run's models/{alternatives}."
        )
    # Building draws initial weights, which must not advance the caller's random generator.
    with (
        translate_load_errors(directory, RuntimeError, safetensors.SafetensorError),
        torch.random.fork_rng(devices=[]),
    ):
        detector = _build_detector(config, registry)
        for index, network in enumerate(detector.networks if is_saved else ()):
            checksum = config["weights_sha256"][index] if config["format"] > 1 else None
            _load_weights(network, _get_weights_path(directory, index), checksum)
    detector.content_hash = hash_model(directory) if is_saved else hash_json(config)
    for network in detector.networks:
        place(network, resolve_device(str(device))).eval()
    return detector


def _get_weights_path(directory: Path, member_index: int) -> Path:
    return directory / f"member-{member_index}.safetensors"


def _build_detector(config: Mapping[str, Any], registry: Registry) -> Detector:
    networks = [
        ModelConfig.from_json(member).build(registry, len(config["classes"]))
        for member in config["members"]
    ]
    detector = Detector(networks=networks, **deserialize_fields(config, registry))
    if config["ensembler"]:
        detector.ensembler_spec = PluginSpec("ensemblers", **config["ensembler"])
        detector.ensembler = registry.build(detector.ensembler_spec)
    return detector


def _load_weights(network: FeatureModel, path: Path, checksum: str | None) -> None:
    content = path.read_bytes()
    if checksum is not None and hashlib.sha256(content).hexdigest() != checksum:
        raise HarnessError(
            f"{path} is corrupt: its SHA-256 checksum differs from `weights_sha256` in "
            f"{MODEL_CONFIG_FILENAME}. Copy the model again."
        )
    weights = safetensors.torch.load(content)
    if checksum is None:
        # An interrupted copy leaves zeros, which training never makes of a random weight matrix.
        for name, initial in network.model.named_parameters(prefix="model"):
            if initial.dim() > 1 and initial.any() and not weights[name].any():
                raise HarnessError(
                    f"{path} is corrupt: the weight matrix {name} is all zeros (a model of "
                    "format 1 has no checksum to verify). Copy the model again."
                )
    network.load_state_dict(weights)
