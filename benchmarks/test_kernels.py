"""Each CPU kernel's forward and backward pass, against the same layer under `plain_layers()`."""

import time
from contextlib import nullcontext

import pytest
import torch
from torch import nn

from benchmarks.measuring import report_metrics
from harness.layers import CBAM, GLU, BiGRU, Dropout, Fused, plain_layers
from harness.runtime import place, precision_name, tune_process

CPU = torch.device("cpu")
MIN_SPEEDUP = 1.3
REPEAT_COUNT = 5


def build_gated_block(channels):
    return Fused(nn.BatchNorm2d(channels), GLU(channels), nn.Dropout(0.5), nn.AvgPool2d((1, 2)))


def build_convolution(in_channels, out_channels, kernel=3):
    return Fused(nn.Conv2d(in_channels, out_channels, kernel, padding=kernel // 2))


# Layers of the built-in models, with the shape of their input for 16 clips of 10 s.
LAYERS = {
    "fused block, 16 channels": (build_gated_block(16), (16, 16, 626, 128)),
    "fused block, 128 channels": (build_gated_block(128), (16, 128, 156, 16)),
    "fused ReLU and batch norm": (Fused(nn.ReLU(), nn.BatchNorm2d(128)), (16, 128, 156, 16)),
    "Winograd 3x3, 128 channels": (build_convolution(128, 128), (16, 128, 156, 16)),
    "Winograd 3x3, 32 channels": (build_convolution(32, 32), (16, 32, 156, 16)),
    "Winograd 7x7": (build_convolution(16, 32, 7), (16, 16, 313, 64)),
    "CBAM": (CBAM(128), (16, 128, 156, 16)),
    "BiGRU": (BiGRU(256, 128), (16, 156, 256)),
    "dropout": (Dropout(0.5), (16, 156, 256)),
}


def time_pass(layer, inputs):
    start = time.perf_counter()
    with torch.autocast("cpu", torch.bfloat16, enabled=inputs.dtype == torch.bfloat16):
        outputs = layer(inputs)
    outputs.backward(outputs.detach())
    return time.perf_counter() - start


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16], ids=["float32", "bfloat16"])
@pytest.mark.parametrize("name", LAYERS)
def test_kernel_speedup(benchmark, name, dtype):
    if dtype == torch.bfloat16 and precision_name(CPU, "auto") != "bfloat16":
        pytest.skip("this CPU has no bfloat16 instructions")
    if dtype == torch.bfloat16 and name.startswith("Winograd"):
        pytest.skip("the Winograd kernel runs only in float32")
    tune_process()
    layer, shape = LAYERS[name]
    place(layer, CPU)
    memory_format = torch.channels_last if len(shape) == 4 else torch.contiguous_format
    inputs = torch.randn(shape).to(dtype, memory_format=memory_format).requires_grad_()
    seconds = {}
    for path, context in {"kernel": nullcontext, "plain": plain_layers}.items():
        with context():
            seconds[path] = min(time_pass(layer, inputs) for _ in range(REPEAT_COUNT))
    benchmark.pedantic(time_pass, (layer, inputs), rounds=1)
    speedup = seconds["plain"] / seconds["kernel"]
    report_metrics(benchmark, **seconds, speedup=speedup)
    assert speedup >= MIN_SPEEDUP
