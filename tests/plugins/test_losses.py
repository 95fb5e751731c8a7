import pytest
import torch
from torch.nn.functional import binary_cross_entropy

from harness import Prediction
from harness.training.synthetic import make_random_batch
from harness_plugins.losses.bce import BCE
from harness_plugins.losses.interpolated_bce import InterpolatedBCE

MIXED = make_random_batch({"main": (40, 4)}, 8, 10, 3)
PSEUDO = MIXED.map(lambda tensor: tensor[MIXED.is_pseudo])


def compute_loss_and_gradient(loss, batch):
    logits = torch.randn(batch.frames.shape, generator=torch.Generator().manual_seed(1))
    logits.requires_grad_()
    total = sum(loss(Prediction(logits, logits.sigmoid().mean(1)), batch).values())
    return total, torch.autograd.grad(total, logits)[0], logits.detach().requires_grad_()


@pytest.mark.parametrize("beta", [0, 0.3, 0.9])
def test_interpolated_bce_detached_scales_gradient(beta):
    _, gradient, _ = compute_loss_and_gradient(InterpolatedBCE(beta=beta), PSEUDO)
    _, plain, _ = compute_loss_and_gradient(BCE(), PSEUDO)
    torch.testing.assert_close(gradient, (1 - beta) * plain)


@pytest.mark.parametrize("beta", [0, 0.3, 0.9])
def test_interpolated_bce_attached_is_bce_plus_entropy(beta):
    total, gradient, logits = compute_loss_and_gradient(
        InterpolatedBCE(beta=beta, detach=False), PSEUDO
    )
    p = logits.sigmoid()
    entropy = -(p * p.log() + (1 - p) * (1 - p).log()).mean()
    expected = (1 - beta) * binary_cross_entropy(p, PSEUDO.frames) + beta * entropy
    torch.testing.assert_close(total, expected)
    torch.testing.assert_close(gradient, torch.autograd.grad(expected, logits)[0])


def test_interpolated_bce_keeps_ground_truth_targets():
    strong = MIXED.has_frames & ~MIXED.is_pseudo
    gradients = [
        compute_loss_and_gradient(InterpolatedBCE(beta=b), MIXED)[1][strong] for b in (0, 0.9)
    ]
    assert gradients[0].abs().min() > 0
    torch.testing.assert_close(*gradients)


@pytest.mark.parametrize("loss", [BCE(linear_softmax_weight=1), InterpolatedBCE(tag_weight=1)])
def test_loss_ignores_unannotated_classes(loss):
    batch = MIXED.replace(annotated=torch.tensor([True, False, True]).expand(8, 3))
    _, gradient, _ = compute_loss_and_gradient(loss, batch)
    assert gradient[..., 0].any()
    assert not gradient[..., 1].any()


def test_bce_linear_softmax_lowers_uncertain_frames_of_present_tag():
    weak = MIXED.map(lambda tensor: tensor[MIXED.has_tags][:1])
    weak = weak.replace(tags=torch.tensor([[1.0, 0, 0]]), valid=torch.arange(10)[None] < 9)
    probabilities = torch.tensor([0.9, 0.9, *[0.1] * 7, 0.99])[None, :, None].repeat(1, 1, 3)
    logits = probabilities.logit().requires_grad_()
    loss = BCE(linear_softmax_weight=1)(Prediction(logits, weak.tags), weak)["linear_softmax"]
    pooled = torch.full((1, 3), (2 * 0.81 + 7 * 0.01) / (2 * 0.9 + 7 * 0.1))
    torch.testing.assert_close(loss, binary_cross_entropy(pooled, weak.tags))
    (gradient,) = torch.autograd.grad(loss, logits)
    assert gradient[0, :, 0].sign().tolist() == [-1, -1, *[1] * 7, 0]


def test_bce_strong_tags_follow_frame_targets_and_skip_unknown_classes():
    batch = MIXED.map(lambda tensor: tensor[:1].clone())
    batch.frames[:] = 0
    batch.frames[0, 3, 0] = batch.unknown[0, 5, 2] = 1
    prediction = Prediction(torch.zeros(1, 10, 3), torch.tensor([[0.8, 0.4, 0.99]]))
    loss = BCE(strong_tag_weight=2)(prediction, batch)["strong_tags"]
    torch.testing.assert_close(loss, -torch.tensor(0.8 * 0.6).log())
