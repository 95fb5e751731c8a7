from copy import deepcopy

import pytest
import torch
from torch import nn

import harness
from harness import Dimensions
from harness.registry import Registry
from harness.training.step import build_optimiser
from harness_plugins.models.crnn import CRNN
from harness_plugins.optimisers.muon import orthogonalize
from tests import tiny

REGISTRY = Registry.discover()


def build_crnn(class_count=3):
    return CRNN(Dimensions(8, class_count), widths=(8, 8), gru_size=8)


@pytest.mark.parametrize("shape", [(8, 40), (40, 8)])
def test_orthogonalize_keeps_singular_vectors_and_flattens_values(shape):
    torch.manual_seed(0)
    matrix = torch.randn(shape) * (0.1 + torch.rand(shape[1]))
    left, _, right = torch.linalg.svd(matrix, full_matrices=False)
    singular_values = left.T @ orthogonalize(torch.stack([matrix, 100 * matrix]))[0] @ right.T
    torch.testing.assert_close(singular_values, torch.eye(8), atol=0.35, rtol=0)


def test_muon_fits_convolution_and_resumes_exactly():
    torch.manual_seed(0)
    model, target, image = nn.Conv2d(8, 8, 3), nn.Conv2d(8, 8, 3), torch.randn(4, 8, 9, 9)

    def train_steps(model, optimiser, step_count):
        for _ in range(step_count):
            optimiser.zero_grad()
            loss = (model(image) - target(image).detach()).square().mean()
            loss.backward()
            optimiser.step()
        return loss.item()

    optimiser = build_optimiser(REGISTRY, model, "muon", 0.02, 0)
    initial_loss = train_steps(model, optimiser, 1)
    resumed_model = deepcopy(model)
    resumed = build_optimiser(REGISTRY, resumed_model, "muon", 0.02, 0)
    resumed.load_state_dict(deepcopy(optimiser.state_dict()))
    final_loss = train_steps(model, optimiser, 40)
    assert final_loss == train_steps(resumed_model, resumed, 40) < initial_loss / 20


@pytest.mark.parametrize("class_count", [7, 8, 100])
def test_muon_leaves_classifier_head_to_adam(class_count):
    options = {"widths": (8, 8), "gru_size": 8, "auxiliary_fraction": 0.25, "recurrent_branches": 2}
    model = CRNN(Dimensions(16, class_count), **options)
    heads = nn.ModuleList([model.head, model.auxiliary_head, model.other_branches[0].head])
    muon = build_optimiser(REGISTRY, model, "muon", 0.01, 0)
    assert muon.matrices
    assert not muon.matrices & set(heads.parameters())


@pytest.mark.parametrize("name", ["adam", "muon"])
def test_param_groups_take_first_matching_pattern(name):
    groups = [
        {"pattern": "head.frames.*", "weight_decay": 0},
        {"pattern": "head.*", "lr_factor": 2},
    ]
    optimiser = build_optimiser(REGISTRY, build_crnn(), {"name": name, "groups": groups}, 0.5, 0.1)
    settings = [(g["param_names"][0], g["lr"], g["weight_decay"]) for g in optimiser.param_groups]
    assert settings == [
        ("head.frames.weight", 0.5, 0),
        ("head.attention.weight", 1.0, 0.1),
        ("blocks.1.0.weight", 0.5, 0.1),
    ]


def test_param_groups_reject_unmatched_pattern():
    config = {"name": "adam", "groups": [{"pattern": "encoder.*"}]}
    with pytest.raises(harness.HarnessError, match=r"'encoder.\*' matches no parameter"):
        build_optimiser(REGISTRY, build_crnn(), config, 0.5, 0.1)


def test_recipe_freezes_group_with_zero_lr_factor(run, tmp_path):
    optimiser = {"name": "muon", "groups": [{"pattern": "recurrent.*", "lr_factor": 0}]}
    trainer = {**tiny.SUPERVISED["trainer"], "optimiser": optimiser}
    first_stage = {**tiny.SUPERVISED, "epochs": 1}
    results = run(
        {"first": first_stage, "second": {**first_stage, "start": "first", "trainer": trainer}}
    )
    first, second = (
        harness.load_model(tmp_path / "out" / row["model"], "cpu").networks[0].model
        for row in results["rows"]
    )
    torch.testing.assert_close(second.recurrent.state_dict(), first.recurrent.state_dict())
    assert not torch.equal(second.head.frames.weight, first.head.frames.weight)


@pytest.mark.parametrize(
    ("optimiser", "message"),
    [("moun", "optimiser.name: .*'muon'"), ({"group": []}, "optimiser.group: .*'groups'")],
)
def test_trainer_validates_nested_optimiser(optimiser, message):
    with pytest.raises(harness.HarnessError, match=message):
        REGISTRY.resolve("trainers", "mean_teacher", {"optimiser": optimiser})


def test_trainers_inherit_and_override_options():
    options = REGISTRY.resolve("trainers", "noisy_student", {"lr": 0.5}).options
    assert (options["lr"], options["cooldown"], options["rampup_epochs"]) == (0.5, 0, 0)
