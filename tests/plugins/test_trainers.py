import math
from copy import deepcopy
from functools import partial

import pytest
import torch

from harness import Dimensions, Prediction, Training
from harness.inference.network import predict_batch
from harness.registry import Registry
from harness.training.step import build_optimiser
from harness.training.synthetic import make_random_batch
from harness_plugins.losses.bce import BCE
from harness_plugins.models.crnn import CRNN
from harness_plugins.trainers.mean_teacher import MeanTeacher
from harness_plugins.trainers.noisy_student import NoisyStudent

BATCH = make_random_batch({"main": (40, 8)}, 8, 10, 3)


def make_training(steps_per_epoch=118):
    torch.manual_seed(0)
    model = CRNN(Dimensions(8, 3), widths=(4, 4), gru_size=4)
    predict = partial(predict_batch, precision="float32")
    optimiser_factory = partial(build_optimiser, Registry.discover(), model)
    return Training(model, BCE(), predict, steps_per_epoch, 100, optimiser_factory)


@pytest.mark.parametrize(
    ("steps_per_epoch", "index", "decay"),
    [(118, 0, 0.5), (118, 8, 0.9), (118, 5000, 0.999), (59, 5000, 0.999**2)],
)
def test_ema_update_matches_decay(steps_per_epoch, index, decay):
    trainer = MeanTeacher(make_training(steps_per_epoch), lr=0.5, rampup_epochs=0)
    before = deepcopy(trainer.ema_model)
    trainer.step(BATCH, index)
    models = (before, trainer.ema_model, trainer.training.model)
    for old, new, student in zip(*(model.parameters() for model in models), strict=True):
        torch.testing.assert_close(new, decay * old + (1 - decay) * student, atol=2e-7, rtol=1e-6)
        assert new.grad is None


@pytest.mark.parametrize(("index", "ramp"), [(0, math.exp(-5)), (50, math.exp(-1.25)), (100, 1)])
def test_rampup_scales_lr_and_consistency(index, ramp):
    ramped = MeanTeacher(make_training(2))
    losses = ramped.step(BATCH, index)
    without_rampup = MeanTeacher(make_training(2), rampup_epochs=0).step(BATCH, index)
    assert ramped.optimiser.param_groups[0]["lr"] == pytest.approx(0.001 * ramp)
    assert without_rampup["frame_consistency"] > 0
    torch.testing.assert_close(
        losses["frame_consistency"], ramp * without_rampup["frame_consistency"]
    )


def test_plateau_reduces_lr_then_early_stops():
    trainer = NoisyStudent(make_training(), lr=1, plateau_epochs=2, stop_epochs=6)
    learning_rates, should_continue = [], []
    for epoch, score in enumerate([0.1, 0.2, *[0.15] * 7], 1):
        should_continue.append(trainer.after_check(score, epoch))
        learning_rates.append(trainer.lr)
    assert learning_rates == pytest.approx([1, 1, 1, 1, 0.1, 0.1, 0.1, 0.01, 0.01])
    assert should_continue == [True] * 8 + [False]


@pytest.mark.parametrize(("index", "lr_factor"), [(0, 1), (60, 1), (80, 0.5), (99, 0.0015)])
def test_cooldown_follows_half_cosine(index, lr_factor):
    trainer = MeanTeacher(make_training(), lr=1, rampup_epochs=0, cooldown=0.4)
    assert trainer.get_learning_rate(index) == pytest.approx(lr_factor, abs=1e-4)


def test_ema_model_receives_teacher_view():
    trainer, ema_inputs = MeanTeacher(make_training()), []
    trainer.ema_model.register_forward_pre_hook(lambda _, inputs: ema_inputs.append(inputs[0]))
    view = BATCH.replace(features=-BATCH.features)
    trainer.step(BATCH.replace(teacher_view=view), 0)
    assert torch.equal(ema_inputs[0], view.features)


def test_held_out_loss_uses_squared_error():
    trainer = NoisyStudent(make_training(), plateau_on="squared_error")
    uniform_prediction = Prediction(torch.zeros_like(BATCH.frames), BATCH.tags)
    assert trainer.held_out_loss(uniform_prediction, BATCH) == 0.25
