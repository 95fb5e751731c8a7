import os
import subprocess
import sys
from pathlib import Path

import pytest
import torch
from torch import nn

from harness.layers import CBAM, GLU, BiGRU, Dropout, Fused, ToSequence, plain_layers


def build_network():
    """Every kernel, with layers that change the kernels' outputs in place."""
    return nn.Sequential(
        Fused(nn.Conv2d(16, 43, 3, padding=1)),
        nn.LeakyReLU(0.9, inplace=True),
        Fused(nn.BatchNorm2d(43), GLU(43), nn.AvgPool2d(2)),
        nn.LeakyReLU(0.9, inplace=True),
        CBAM(43),
        nn.LeakyReLU(0.9, inplace=True),
        ToSequence(),
        BiGRU(43, 11),
        nn.LeakyReLU(0.9, inplace=True),
        Dropout(0),
    )


@pytest.fixture
def threads(request):
    before = torch.get_num_threads()
    torch.set_num_threads(request.param)
    yield
    torch.set_num_threads(before)


@pytest.mark.parametrize("threads", [1, 3, 7], indirect=True)
def test_kernels_match_plain_for_any_thread_count(threads, assert_matches_plain):
    layers = build_network()
    assert_matches_plain(layers, torch.randn(3, 16, 21, 6))


def test_kernels_match_plain_on_generic_cpu():
    environment = {
        "NUMBA_CPU_NAME": "generic",
        "NUMBA_CPU_FEATURES": "",
        "ONEDNN_MAX_CPU_ISA": "AVX2",
    }
    test = f"{Path(__file__)}::test_kernels_match_plain_for_any_thread_count[3]"
    command = [sys.executable, "-m", "pytest", "-q", "-p", "no:cacheprovider", test]
    result = subprocess.run(command, env=os.environ | environment, capture_output=True, text=True)
    assert result.returncode == 0, result.stdout


@pytest.mark.parametrize("threads", [3], indirect=True)
def test_kernels_run_serially_without_openmp(threads, monkeypatch):
    layers, image = build_network(), torch.randn(3, 16, 21, 6)
    threaded = layers(image)
    monkeypatch.setattr("harness.layers.kernels.launch._GOMP_PARALLEL", None)
    assert torch.equal(layers(image), threaded)


def test_plain_layers_have_second_derivatives():
    image = torch.randn(2, 16, 8, 4, requires_grad=True)
    with plain_layers():
        (gradient,) = torch.autograd.grad(
            build_network()(image).square().sum(), image, create_graph=True
        )
    gradient.square().sum().backward()
    assert image.grad.abs().sum() > 0


def test_kernels_support_retain_graph():
    image = torch.randn(2, 16, 8, 4, requires_grad=True)
    loss = build_network()(image).sum()
    first, second = (torch.autograd.grad(loss, image, retain_graph=True)[0] for _ in range(2))
    assert torch.equal(first, second)


@pytest.mark.filterwarnings("ignore::DeprecationWarning", "ignore::FutureWarning")
@pytest.mark.filterwarnings("ignore::torch.jit.TracerWarning")
def test_trace_contains_only_torch_operations():
    layers = build_network().eval()
    traced = torch.jit.trace(layers, torch.randn(2, 16, 8, 4), check_trace=False)
    assert "PythonOp" not in str(traced.inlined_graph)
    other = torch.randn(2, 16, 8, 4)
    torch.testing.assert_close(traced(other), layers(other))


def test_plain_layers_do_not_import_numba():
    script = """
import sys, torch
from tests.layers.test_dispatch import build_network, plain_layers
with plain_layers():
    build_network()(torch.randn(2, 16, 8, 4))
sys.exit("numba" in sys.modules)
"""
    assert (
        subprocess.run([sys.executable, "-c", script], cwd=Path(__file__).parents[2]).returncode
        == 0
    )


def test_cached_kernels_load_without_importing_the_compiler(tmp_path):
    script = (
        "import sys, torch; from harness.layers import BiGRU; BiGRU(4, 4)(torch.ones(1, 2, 4));"
        "print('numba.np.arraymath' in sys.modules)"
    )
    environment = os.environ | {"NUMBA_CACHE_DIR": str(tmp_path)}
    outputs = [
        subprocess.check_output([sys.executable, "-c", script], env=environment, text=True)
        for _ in range(2)
    ]
    assert outputs == ["True\n", "False\n"]
