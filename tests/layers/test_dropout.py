import pytest
import torch

from harness.layers import Dropout


def test_dropout_masks_output_and_gradient(dtype):
    sequence = (torch.rand(6, 101, 70) + 1).to(dtype).requires_grad_()
    output = Dropout(0.75)(sequence)
    output.sum().backward()
    assert (output == 0).float().mean() == pytest.approx(0.75, abs=0.01)
    assert sequence.grad.unique().tolist() == [0, 4]
    assert torch.equal(output, sequence * sequence.grad)


def test_dropout_is_identity_in_eval():
    sequence = torch.randn(2, 5, 3)
    assert torch.equal(Dropout().eval()(sequence), sequence)
