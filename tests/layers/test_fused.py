import pytest
import torch
from torch import nn

from harness.layers import GLU, Fused, Residual, plain_layers

# Channels below, at and between the SIMD widths; edges that pooling drops; several tiles a clip.
SHAPES = [(3, 16, 38, 32), (2, 8, 45, 25), (3, 5, 7, 3), (1, 123, 21, 5), (2, 1, 9, 4)]


def build_batch_norm(channels):
    layer = nn.BatchNorm2d(channels, momentum=0.3)
    for tensor in layer.weight, layer.bias, layer.running_mean:
        nn.init.normal_(tensor)
    nn.init.uniform_(layer.running_var, 0.5, 2)
    return layer


BLOCKS = {
    "baseline block": lambda c: [build_batch_norm(c), GLU(c), nn.AvgPool2d(2)],
    "stem block": lambda c: [GLU(c), build_batch_norm(c), nn.AvgPool2d((1, 2))],
    "relu and norm": lambda c: [nn.ReLU(), build_batch_norm(c)],
    "every step": lambda c: [
        nn.ReLU(),
        build_batch_norm(c),
        GLU(c),
        nn.Dropout(0),
        nn.AvgPool2d((4, 3)),
    ],
    "relu": lambda c: [nn.ReLU()],
    "time pooling": lambda c: [nn.AvgPool2d((3, 1))],
}


@pytest.mark.parametrize("training", [True, False], ids=["train", "eval"])
@pytest.mark.parametrize("shape", SHAPES, ids=str)
@pytest.mark.parametrize("block", BLOCKS)
def test_fused_matches_plain(block, shape, training, dtype, assert_matches_plain):
    layer = Fused(*BLOCKS[block](shape[1])).train(training)
    assert_matches_plain(layer, (torch.randn(shape) * 2 + 0.5).to(dtype))


class Multiply(nn.Module):
    def __init__(self, factors):
        super().__init__()
        self.factors = factors

    def forward(self, image):
        return image * self.factors


@pytest.mark.parametrize("shape", SHAPES[:4], ids=str)
def test_dropout_uses_one_mask_forward_and_backward(shape, dtype, assert_matches_plain):
    before, pool = [build_batch_norm(shape[1]), GLU(shape[1])], nn.AvgPool2d(2)
    image = torch.randn(shape).to(dtype)
    torch.manual_seed(0)
    mask = Fused(nn.Dropout(0.3))(torch.ones(shape))
    reference = Fused(*before, Multiply(mask), pool)
    assert_matches_plain(Fused(*before, nn.Dropout(0.3), pool), image, reference)


@pytest.mark.parametrize("probability", [0.1, 0.5, 0.9])
def test_dropout_masks_are_unbiased_and_uncorrelated(probability):
    layer, ones = Fused(nn.Dropout(probability)), torch.ones(8, 16, 128, 64)
    first, second = layer(ones), layer(ones)
    assert first.unique().tolist() == pytest.approx([0, 1 / (1 - probability)])
    assert (first == 0).float().mean() == pytest.approx(probability, abs=2e-3)
    for other in [second, *(first.roll(1, axis) for axis in range(4))]:
        assert torch.corrcoef(torch.stack([first.flatten(), other.flatten()]))[0, 1].abs() < 5e-3
    assert torch.equal(layer.eval()(ones), ones)


def test_batch_norm_variance_is_stable_for_large_mean():
    layer, image = Fused(nn.BatchNorm2d(4, momentum=1)), torch.randn(4, 4, 50, 30) + 3000
    layer(image)
    torch.testing.assert_close(layer[0].running_var, image.double().var((0, 2, 3)).float())


def test_glu_saturates_without_overflow(assert_matches_plain):
    assert_matches_plain(Fused(GLU(8)), torch.randn(2, 8, 6, 4) * 300)


@pytest.mark.parametrize("block", BLOCKS)
@pytest.mark.parametrize("training", [True, False], ids=["train", "eval"])
def test_fused_propagates_nan(block, training, dtype):
    image = torch.randn(2, 8, 8, 6).to(dtype)
    image[1, 3, 2, 2] = torch.nan
    assert Fused(*BLOCKS[block](8), nn.Dropout(0.99)).train(training)(image).isnan().any()


@pytest.mark.parametrize(
    "layer",
    [
        nn.BatchNorm2d(6, affine=False),
        nn.BatchNorm2d(6, momentum=None),
        nn.BatchNorm2d(6, track_running_stats=False),
        nn.AvgPool2d(2, stride=1),
        nn.AvgPool2d(2, ceil_mode=True),
        nn.AvgPool2d(2, padding=1),
        nn.AvgPool2d(2, divisor_override=1),
        nn.Conv2d(6, 6, 3, padding=1, groups=2),
        nn.Conv2d(6, 6, 3, padding=1, stride=2),
        nn.Conv2d(6, 6, 3, padding=1, padding_mode="circular"),
        nn.Conv2d(6, 6, 2, padding=1),
        nn.Dropout(1),
        nn.MaxPool2d(2),
        Residual(6, 6, nn.ReLU()),
    ],
    ids=str,
)
def test_fused_falls_back_for_unsupported_layers(layer, assert_matches_plain):
    assert_matches_plain(Fused(nn.ReLU(), layer, nn.ReLU()), torch.randn(3, 6, 11, 2))


@pytest.mark.parametrize(
    "layer", [nn.BatchNorm2d(9), GLU(9), nn.AvgPool2d(5), nn.Conv2d(16, 16, 3, padding=1)], ids=str
)
def test_fused_raises_on_shape_mismatch(layer):
    with pytest.raises(RuntimeError):
        Fused(layer)(torch.randn(2, 6, 4, 4))


def test_fused_calls_forward_hooks():
    layer, hook_outputs = Fused(nn.ReLU(), nn.BatchNorm2d(4), nn.AvgPool2d(2)), []
    layer[1].register_forward_hook(lambda module, inputs, output: hook_outputs.append(output.shape))
    layer(torch.randn(2, 4, 6, 6))
    assert hook_outputs == [(2, 4, 6, 6)]


def test_fused_saves_only_input_for_backward():
    layer = Fused(nn.BatchNorm2d(16), GLU(16), nn.Dropout(), nn.AvgPool2d(2))
    image = torch.randn(8, 16, 64, 64, requires_grad=True)

    def count_saved_elements():
        sizes = []
        with torch.autograd.graph.saved_tensors_hooks(lambda t: sizes.append(t.numel()), id):
            layer(image)
        return sum(sizes)

    assert count_saved_elements() < 1.1 * image.numel()
    with plain_layers():
        assert count_saved_elements() > 4 * image.numel()
