import pytest
import torch

from harness import Dimensions, HarnessError
from harness_plugins.models.fdy_crnn import DynamicBranch, FrequencyDynamicCRNN


def test_dynamic_branch_mixes_basis_kernels_per_band():
    torch.manual_seed(0)
    branch, image = DynamicBranch(3, 5, (1, 1, 1, 1), temperature=0.1), torch.randn(2, 3, 7, 6)
    output = branch(image, image.mean(2))
    weights = (branch.attention(image.mean(2)) / 0.1).softmax(1)
    basis = branch.kernels[0].weight.unflatten(0, (4, 5))
    for clip, band in [(0, 0), (1, 3)]:
        kernel = torch.einsum("k,koitf->oitf", weights[clip, :, band], basis)
        expected = torch.conv2d(image[clip], kernel, padding=1)[..., band]
        torch.testing.assert_close(output[clip, ..., band], expected)


def test_dynamic_branch_dilates_only_frequency():
    branch, image = DynamicBranch(1, 1, (1, 3), temperature=1).eval(), torch.zeros(1, 1, 9, 9)
    image[..., 4, 4] = 1
    receptive_field = branch(image, image.mean(2))[0, 0] != 0
    assert receptive_field.any(0).nonzero().flatten().tolist() == [1, 3, 4, 5, 7]
    assert receptive_field.any(1).nonzero().flatten().tolist() == [3, 4, 5]


def test_fdy_crnn_partial_form_halves_parameter_count():
    def count_parameters(**options):
        model = FrequencyDynamicCRNN(Dimensions(128, 10), **options)
        return sum(parameter.numel() for parameter in model.parameters())

    assert 1 - count_parameters(share=1 / 8) / count_parameters() == pytest.approx(0.519, abs=0.01)
    with pytest.raises(HarnessError, match="exceed 64 channels"):
        count_parameters(share=0.5, branches=[[1, 1]] * 3)
