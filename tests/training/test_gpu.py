from copy import deepcopy
from functools import partial
from pathlib import Path

import pytest
import torch

import harness
from harness import Dimensions
from harness.data.windows.window_dataset import MAIN_FEATURES
from harness.inference.network import predict_batch
from harness.registry import Registry
from harness.runtime import place
from harness.training.cuda_graph import GraphedModel
from harness.training.step import build_optimiser
from harness.training.synthetic import make_random_batch
from tests import tiny

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="there is no GPU")
GPU = torch.device("cuda", 0)


def build_model_and_batches(name, dropout):
    torch.manual_seed(0)
    registry = Registry.discover()
    spec = registry.resolve("models", name, {"dropout": dropout}, "demo")
    batches = make_random_batch({MAIN_FEATURES: (98, 32)}, 12, 24, 3).map(
        lambda tensor: tensor.to(GPU)
    )
    small_batches = [batches.map(lambda tensor, n=n: tensor[n::3]) for n in range(3)]
    return registry.build(spec, Dimensions(32, 3)), small_batches


@pytest.mark.parametrize("name", ["crnn", "rcrnn", "skip_crnn", "fdy_crnn"])
def test_graphed_model_matches_eager_training(name):
    plain, batches = build_model_and_batches(name, dropout=0)
    graphed = place(deepcopy(plain).double(), GPU)
    place(plain.double(), GPU)
    batches = [batch.replace(features=batch.features.double()) for batch in batches]
    run_plain, run = (
        partial(predict_batch, model, precision="float32") for model in (plain, graphed)
    )
    for model, step in (plain, run_plain), (graphed, GraphedModel(run, graphed, batches[2])):
        optimiser = torch.optim.SGD(model.parameters(), 0.1)
        for batch in batches:
            logits, tags = step(batch)
            optimiser.zero_grad()
            ((logits * batch.frames).mean() + tags.square().mean()).backward()
            optimiser.step()
    torch.testing.assert_close(graphed.state_dict(), plain.state_dict(), atol=1e-6, rtol=1e-5)


@torch.no_grad()
def test_graphed_dropout_depends_on_seed():
    model, (batch, *_) = build_model_and_batches("crnn", dropout=0.5)
    graphed = GraphedModel(
        partial(predict_batch, place(model, GPU), precision="auto"), model, batch
    )
    outputs = []
    for seed in 1, 2, 1:
        torch.cuda.manual_seed(seed)
        outputs.append(graphed(batch).frame_logits)
    assert torch.equal(outputs[0], outputs[2])
    assert not torch.allclose(outputs[0], outputs[1])


def test_muon_matches_cpu():
    torch.manual_seed(0)
    shapes = (8, 40), (40, 8), (16, 8, 3, 3), (8,)
    weights = {"cpu": torch.nn.ParameterList(torch.randn(shape) for shape in shapes)}
    weights["cuda"] = deepcopy(weights["cpu"]).to(GPU)
    for parameters in weights.values():
        torch.manual_seed(1)
        optimiser = build_optimiser(Registry.discover(), parameters, "muon", 0.1, 0.01)
        for _ in range(3):
            for weight in parameters:
                weight.grad = torch.randn(weight.shape).to(weight.device)
            optimiser.step()
    expected, actual = (list(parameters) for parameters in weights.values())
    torch.testing.assert_close(actual, expected, check_device=False, atol=1e-4, rtol=0)


@pytest.mark.parametrize("jobs", [1, 3])
def test_run_executes_every_job_kind(run, tmp_path, jobs):
    rows = run(device="cuda", jobs=jobs, store=tmp_path / "store")["rows"]
    assert rows[1]["trainings"][0][0]["device"] == "cuda"
    assert rows[1]["event_f1"] > 0.5


def test_gpu_scores_match_cpu(run):
    results = run(device="cuda")
    model_directory = Path(results["out"]) / results["rows"][1]["model"]
    audio = tiny.synthesize_clip(7, [(1, 2, "low"), (4, 5.5, "high")])
    actual, expected = (
        harness.load_model(model_directory, d).scores(audio, tiny.SAMPLE_RATE)
        for d in ("cuda", "cpu")
    )
    assert abs(actual.values[0] - expected.values[0]).max() < 1e-4


@pytest.mark.parametrize("recipe", ["best", "controls", "semi_supervised_2020"])
def test_shipped_recipe_trains(recipe, data, tmp_path):
    options = {"scale": "demo", "max_steps": 3, "seeds": 1, "changes": {"resamples": 0}}
    results = harness.run(recipe, data=data, out=tmp_path, device="cuda", quiet=True, **options)
    assert {row["trainings"][0][0]["device"] for row in results["rows"]} == {"cuda"}
