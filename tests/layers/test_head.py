import pytest
import torch

from harness.layers import AttentionHead


def test_head_pools_with_class_softmax_attention():
    head, sequence = AttentionHead(6, 4), torch.randn(3, 9, 6)
    logits, clips = head(sequence, torch.ones(3, 9, dtype=torch.bool))
    weights = head.attention(sequence).softmax(-1)
    torch.testing.assert_close(clips, (logits.sigmoid() * weights).sum(1) / weights.sum(1))


@pytest.mark.parametrize("classes", [1, 4])
def test_head_ignores_padding(classes):
    head, sequence = AttentionHead(6, classes), torch.randn(2, 9, 6)
    valid = torch.arange(9) < torch.tensor([[5], [0]])
    clips = head(sequence, valid).clip_probabilities
    torch.testing.assert_close(clips[:1], head(sequence[:1, :5], valid[:1, :5]).clip_probabilities)
    assert clips[1].tolist() == [0] * classes


def test_head_attention_has_gradient_for_single_class():
    head = AttentionHead(6, 1)
    head(torch.randn(2, 9, 6), torch.ones(2, 9, dtype=torch.bool))[1].sum().backward()
    assert head.attention.weight.grad.abs().max() > 1e-3
