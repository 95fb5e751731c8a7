import pytest
import torch

from harness.layers import CBAM


@pytest.mark.parametrize(
    "shape", [(3, 64, 13, 16), (2, 5, 9, 3), (1, 27, 6, 1), (2, 16, 5, 40)], ids=str
)
def test_cbam_matches_plain(shape, dtype, assert_matches_plain):
    assert_matches_plain(CBAM(shape[1]), (torch.randn(shape) - 1).to(dtype))


def test_cbam_splits_gradient_between_tied_maxima(assert_matches_plain):
    assert_matches_plain(CBAM(6), torch.randn(2, 6, 9, 4).clamp(max=0))


def test_cbam_supports_frozen_parameters(assert_matches_plain):
    layer = CBAM(8)
    layer.channel.requires_grad_(False)
    assert_matches_plain(layer, torch.randn(2, 8, 9, 4))


def test_cbam_rejects_even_kernel():
    with pytest.raises(ValueError, match="odd"):
        CBAM(8, kernel=4)
