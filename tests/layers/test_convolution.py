import pytest
import torch
from torch import nn

from harness.layers import Fused


@pytest.mark.parametrize("kernel", [(3, 3), (7, 7), (5, 1), (1, 3), (9, 3)], ids=str)
@pytest.mark.parametrize(
    ("shape", "outputs"),
    [
        # Folded: few bins, or few outputs.
        ((3, 6, 11, 1), 10),
        ((3, 6, 11, 2), 40),
        ((2, 2, 9, 13), 1),
        ((2, 1, 9, 12), 8),
        # One frame of one clip, which torch convolves without oneDNN.
        ((1, 6, 1, 2), 8),
        # Winograd, in float32: whole and partial tiles, and clips shorter than the kernel.
        ((3, 16, 36, 8), 32),
        ((2, 48, 31, 5), 128),
        ((7, 128, 50, 3), 16),
        ((1, 32, 2, 70), 16),
        ((5, 16, 1, 1), 16),
        # Channel counts that do not fill whole vectors.
        ((2, 27, 31, 5), 61),
    ],
    ids=str,
)
def test_convolution_matches_plain(shape, outputs, kernel, dtype, assert_matches_plain):
    conv = nn.Conv2d(shape[1], outputs, kernel, padding="same", bias=shape[0] != 2)
    # Winograd's weight gradient rounds more when a tile has few outputs for its points.
    tolerance = 1e-4 if kernel == (7, 7) else 2e-5
    assert_matches_plain(Fused(conv), torch.randn(shape).to(dtype), float32_tolerance=tolerance)


def test_convolution_backpropagates_through_frozen_weights(assert_matches_plain):
    layer = Fused(nn.Conv2d(16, 16, 3, padding=1)).requires_grad_(False)
    assert_matches_plain(layer, torch.randn(2, 16, 9, 4))


def test_convolution_confines_nan_to_its_clip():
    image = torch.randn(3, 16, 7, 4)
    image[1, 0, 6, 0] = torch.nan
    output = Fused(nn.Conv2d(16, 16, 3, padding=1))(image)
    assert output.isnan().flatten(1).any(1).tolist() == [False, True, False]
