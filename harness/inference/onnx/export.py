"""Exports a detector as one ONNX file: the graph from waveform to scores, and its decoder."""

import hashlib
import json
import math
import warnings
from dataclasses import asdict
from pathlib import Path
from string import Template

import numpy as np
import onnx
import torch
from onnx.helper import make_node
from torch import Tensor, nn

from harness.audio import conditioning
from harness.errors import HarnessError
from harness.inference.detector import Detector
from harness.inference.onnx.detector import BLANK_CHECKSUM
from harness.inference.onnx.resampling import Resampler
from harness.inference.onnx.template import GRAPH_TEMPLATE
from harness.inference.saved_fields import serialize_fields

OPSET = 18


class _WindowModule(nn.Module):
    """Maps one window's samples to its frame and clip probabilities, [window frames, 2C]."""

    def __init__(self, detector: Detector) -> None:
        super().__init__()
        self.detector, self.networks = detector, nn.ModuleList(detector.networks)
        self.resamplers = nn.ModuleList(
            _build_resampler(detector.grid.sample_rate, extractor.features.sample_rate)
            for extractor in detector.extractors.values()
        )

    def forward(self, window: Tensor, valid: Tensor) -> Tensor:
        pairs = zip(self.detector.extractors.items(), self.resamplers, strict=True)
        extracted = {
            key: extractor.extract(resample(window)[None]) for (key, extractor), resample in pairs
        }
        return self.detector.compute_probabilities(extracted, valid[None])[0]


def _build_resampler(source_rate: int, target_rate: int) -> nn.Module:
    return nn.Identity() if source_rate == target_rate else Resampler(source_rate, target_rate)


def export_onnx(detector: Detector, path: Path) -> None:
    """Write `detector`, which must be on the CPU, to `path`."""
    model = _build_outer_model(detector)
    window_graph = onnx.compose.add_prefix_graph(_export_window_graph(detector), "window/")
    (scan,) = (node for node in model.graph.node if node.op_type == "Scan")
    body = onnx.helper.get_node_attr_value(scan, "body")
    body.node.extend(
        [
            *(make_node("Identity", [name], [f"window/{name}"]) for name in ("window", "valid")),
            *window_graph.node,
            make_node("Identity", [window_graph.output[0].name], ["window_scores"]),
        ]
    )
    body.initializer.extend(window_graph.initializer)
    for node in body.node:  # the exporter's stack traces contain local paths
        del node.metadata_props[:]
    model.producer_name = "sed-harness"
    metadata = {key: json.dumps(value) for key, value in _build_metadata(detector).items()}
    onnx.helper.set_model_props(model, metadata)
    onnx.checker.check_model(model)
    content = model.SerializeToString()
    checksum = hashlib.sha256(content).hexdigest()
    before, _, after = content.rpartition(BLANK_CHECKSUM.encode())
    path.write_bytes(before + checksum.encode() + after)


def _build_outer_model(detector: Detector) -> onnx.ModelProto:
    grid = detector.grid
    text = Template(GRAPH_TEMPLATE).substitute(
        asdict(grid),
        opset=OPSET,
        hop=grid.window_hop,
        spacing="hop" if grid.fixed_hop else "even",
        class_count=len(detector.classes),
        column_count=2 * len(detector.classes),
        min_unmirrored_samples=math.ceil((grid.window_frames - 0.5) * grid.frame_samples),
        dc_segment_count=conditioning.DC_SEGMENT_COUNT,
        min_dc_offset=conditioning.MIN_DC_OFFSET,
        min_dc_ratio=conditioning.MIN_DC_RATIO,
    )
    model = onnx.parser.parse_model(text)
    fade = onnx.numpy_helper.from_array(grid.fade.astype(np.float32), "fade")
    model.graph.initializer.append(fade)
    return model


def _export_window_graph(detector: Detector) -> onnx.GraphProto:
    grid = detector.grid
    example = (torch.zeros(grid.window_samples), torch.ones(grid.window_frames, dtype=torch.bool))
    module = _WindowModule(detector).eval()
    with torch.no_grad(), warnings.catch_warnings(action="ignore"):
        module(*example)  # fills the detector's cached properties, which tracing must not do
        try:
            program = torch.onnx.export(
                module,
                example,
                input_names=["window", "valid"],
                opset_version=OPSET,
                dynamo=True,
                verbose=False,
            )
        except torch.onnx.OnnxExporterError as error:
            raise HarnessError(f"torch cannot export this model: {error.__cause__}") from error
    assert program is not None
    return program.model_proto.graph


def _build_metadata(detector: Detector) -> dict[str, object]:
    fields = serialize_fields(detector)
    fields["decoder"]["state"] = fields.pop("decoder_state")
    return {
        **fields,
        "sample_rate": detector.grid.sample_rate,
        "frame_seconds": detector.grid.frame_seconds,
        "thresholds": detector.decoder.thresholds(len(detector.classes)).tolist(),
        "licences": [network.licences for network in detector.networks],
        "sha256": BLANK_CHECKSUM,
    }
