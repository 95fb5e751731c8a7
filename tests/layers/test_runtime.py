import os
import platform
import subprocess
import sys

import pytest
import torch
from torch import nn

from harness import Dimensions
from harness.runtime import place, precision_name, predict
from harness_plugins.models.crnn import CRNN

CPU = torch.device("cpu")


def run_script(script, **environment):
    command = [sys.executable, "-W", "error::UserWarning", "-c", script]
    return subprocess.check_output(command, env=os.environ | environment, text=True).split()


@pytest.mark.parametrize("precision", ["auto", "float32"])
def test_predict_uses_named_dtype_and_returns_float32(precision):
    model, dtypes = CRNN(Dimensions(8, 3), widths=(4, 4), gru_size=4), []
    model.blocks.register_forward_hook(lambda module, inputs, output: dtypes.append(output.dtype))
    prediction = predict(model, torch.randn(2, 8, 8), torch.ones(2, 2, dtype=torch.bool), precision)
    assert dtypes == [getattr(torch, precision_name(CPU, precision))]
    assert [part.dtype for part in prediction] == [torch.float32] * 2


def test_place_changes_memory_format_only():
    conv = nn.Conv2d(3, 4, 3)
    before = conv.weight.clone()
    assert place(conv, CPU).weight.is_contiguous(memory_format=torch.channels_last)
    assert torch.equal(conv.weight, before)


def test_precision_is_float32_on_avx2():
    script = (
        "import torch, harness.runtime as r; print(r.precision_name(torch.device('cpu'), 'auto'))"
    )
    assert run_script(script, ONEDNN_MAX_CPU_ISA="AVX2") == ["float32"]


@pytest.mark.skipif(platform.libc_ver()[0] != "glibc", reason="the allocator settings are glibc's")
def test_tune_process_reuses_freed_memory():
    script = """
import resource, numpy, torch, harness.runtime

def count_page_faults():
    counts = []
    for _ in range(20):
        before = resource.getrusage(resource.RUSAGE_SELF).ru_minflt
        torch.ones(2**24)
        counts.append(resource.getrusage(resource.RUSAGE_SELF).ru_minflt - before)
    return min(counts)

print(count_page_faults())
harness.runtime.tune_process()
print(count_page_faults())
numpy.finfo(numpy.float32)
"""
    before, after = map(int, run_script(script))
    assert after < before / 10
