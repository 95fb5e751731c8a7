import copy
from contextlib import nullcontext

import pytest
import torch

from harness.layers import plain_layers


@pytest.fixture(autouse=True)
def seed_torch():
    torch.manual_seed(0)


@pytest.fixture(params=[torch.float32, torch.bfloat16], ids=["float32", "bfloat16"])
def dtype(request):
    return request.param


def run_forward_and_backward(layer, values):
    """The output, every gradient and every buffer after one pass, by name."""
    values = values.clone().requires_grad_()
    reduced = values.dtype == torch.bfloat16
    with torch.autocast("cpu", torch.bfloat16) if reduced else nullcontext():
        output = layer(values)
    weights = torch.randn(output.shape, generator=torch.Generator().manual_seed(1)).bfloat16()
    output.backward(weights.to(output.dtype))
    gradients = {name: p.grad for name, p in layer.named_parameters() if p.requires_grad}
    return {"output": output, "input": values.grad, **gradients, **dict(layer.named_buffers())}


@pytest.fixture
def assert_matches_plain():
    """Compares a layer's fast path with its plain one in float64.

    Where sums cancel, the plain path's own error in the same precision sets the tolerance.
    """

    def check(layer, values, reference=None, float32_tolerance=2e-5):
        with plain_layers():
            expected = run_forward_and_backward(
                copy.deepcopy(reference or layer).double(), values.double()
            )
            rounded = run_forward_and_backward(copy.deepcopy(reference or layer), values)
        torch.manual_seed(0)
        actual = run_forward_and_backward(copy.deepcopy(layer), values)
        tolerance = float32_tolerance if values.dtype == torch.float32 else 1.5e-2
        assert actual.keys() == expected.keys()
        for name, expected_value in expected.items():
            assert actual[name].shape == expected_value.shape, name
            error, plain_error = (
                (results[name] - expected_value).abs().max() for results in (actual, rounded)
            )
            assert error <= tolerance * expected_value.abs().max() + 2 * plain_error, name

    return check
