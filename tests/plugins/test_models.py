import copy
import runpy
from pathlib import Path

import pytest
import torch
from pydantic import TypeAdapter, ValidationError

from harness import Dimensions
from harness.layers import plain_layers
from harness.runtime import place, predict
from harness_plugins.models.crnn import CRNN
from harness_plugins.models.rcrnn import RCRNN
from harness_plugins.options import DropoutProbability, KernelSize, Widths

NARROW = {
    CRNN: {"widths": (5, 16, 24, 16), "gru_size": 12},
    RCRNN: {"stem_widths": (5, 16), "widths": (24, 24), "gru_size": 12},
}
both_models = pytest.mark.parametrize("model_class", NARROW)
both_precisions = pytest.mark.parametrize("precision", ["auto", "float32"])


@pytest.fixture(autouse=True)
def set_seed():
    torch.manual_seed(0)


def build_narrow_model(model_class, bins=20, classes=3, **options):
    return place(
        model_class(Dimensions(bins, classes), **NARROW[model_class] | options), torch.device("cpu")
    )


def run_model(model, features, precision="float32"):
    valid = torch.ones(len(features), features.shape[1] // model.stride, dtype=torch.bool)
    return predict(model, features, valid, precision)


def compute_gradient(model, features, precision):
    model = copy.deepcopy(model)
    logits, clips = run_model(model, features, precision)
    (logits.square().mean() + clips.square().mean()).backward()
    return torch.cat([parameter.grad.flatten() for parameter in model.parameters()])


@pytest.mark.parametrize("frames", [625, 626])
@both_models
def test_model_shapes_match_report_table_1(model_class, frames):
    model, shapes = model_class(Dimensions(128, 10)).eval(), []
    for part in [*model.blocks, model.recurrent]:
        part.register_forward_hook(lambda module, inputs, output: shapes.append(output.shape[1:]))
    logits, clips = run_model(model, torch.randn(1, frames, 128))
    assert shapes == [
        (1, frames, 128),
        (16, frames // 2, 64),
        (32, 156, 32),
        (64, 156, 16),
        (128, 156, 8),
        (128, 156, 4),
        (128, 156, 2),
        (128, 156, 1),
        (156, 256),
    ]
    assert (model.stride, logits.shape, clips.shape) == (4, (1, 156, 10), (1, 10))


@pytest.mark.parametrize(("model_class", "name"), [(CRNN, "PlainCRNN"), (RCRNN, "PlainRCRNN")])
def test_model_matches_benchmark_reference(model_class, name):
    pytest.importorskip("torchaudio")
    reference = runpy.run_path(str(Path(__file__).parents[2] / "benchmarks/plain.py"))[name]()
    model, features = model_class(Dimensions(128, 10)), torch.randn(2, 40, 128)
    with torch.no_grad():
        for parameter, reference_parameter in zip(
            model.parameters(), reference.parameters(), strict=True
        ):
            reference_parameter.copy_(parameter.view_as(reference_parameter))
    for module in [*model.modules(), *reference.modules()]:
        if isinstance(module, torch.nn.Dropout):
            module.eval()
    logits, clips = run_model(model, features)
    torch.testing.assert_close((logits.sigmoid(), clips), reference(features), atol=1e-4, rtol=0)


@pytest.mark.parametrize(
    ("bins", "frames", "classes", "time_pooling", "stride"),
    [
        (100, 37, 3, (2, 2), 4),
        (128, 4, 1, (2, 2), 4),
        (1, 9, 2, (1, 1), 1),
        (7, 50, 2, (3,), 3),
        (32, 70, 2, (2, 2, 2, 2, 2), 32),
    ],
)
@both_models
def test_model_accepts_any_input_size(model_class, bins, frames, classes, time_pooling, stride):
    model = build_narrow_model(model_class, bins, classes, time_pooling=time_pooling)
    logits, clips = run_model(model, torch.randn(2, frames, bins))
    assert model.stride == stride
    assert (logits.shape, clips.shape) == ((2, frames // stride, classes), (2, classes))
    assert ((clips > 0) & (clips < 1)).all()


@both_precisions
@both_models
def test_model_gradient_error_matches_plain_layers(model_class, precision):
    model, features = build_narrow_model(model_class, dropout=0), torch.randn(4, 50, 20)
    with plain_layers():
        exact = compute_gradient(copy.deepcopy(model).double(), features.double(), "float32")
        plain = compute_gradient(model, features, precision)
    error = (compute_gradient(model, features, precision) - exact).norm()
    assert error < 1.5 * (plain - exact).norm() + 1e-4 * exact.norm()


@both_precisions
@both_models
def test_model_gradient_is_deterministic(model_class, precision):
    model, features = build_narrow_model(model_class), torch.randn(5, 50, 20)

    def compute_seeded_gradient(seed):
        torch.manual_seed(seed)
        return compute_gradient(model, features, precision)

    assert torch.equal(compute_seeded_gradient(1), compute_seeded_gradient(1))
    assert not torch.equal(compute_seeded_gradient(1), compute_seeded_gradient(2))


@both_models
def test_model_eval_output_is_independent_of_batch(model_class):
    model, features = build_narrow_model(model_class).eval(), torch.randn(5, 50, 20)
    with torch.inference_mode():
        batched, single = run_model(model, features), run_model(model, features[3:4])
    torch.testing.assert_close([part[3:4] for part in batched], list(single), atol=1e-6, rtol=0)


@both_precisions
@both_models
def test_model_propagates_nan(model_class, precision):
    features = torch.randn(2, 50, 20)
    features[0, 20, 3] = torch.nan
    for training in False, True:
        assert all(
            part[0].isnan().all()
            for part in run_model(
                build_narrow_model(model_class).train(training), features, precision
            )
        )


@both_models
@pytest.mark.filterwarnings("ignore:The tensor attributes")  # torch, about its own GRU
def test_model_export_matches_eager(model_class):
    model, valid = build_narrow_model(model_class).eval(), torch.ones(2, 4, dtype=torch.bool)
    exported = torch.export.export(model, (torch.randn(2, 16, 20), valid)).module()
    features = torch.randn(2, 16, 20)
    torch.testing.assert_close(exported(features, valid), model(features, valid))


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
@both_models
def test_model_gpu_matches_cpu(model_class):
    model, features = build_narrow_model(model_class).eval(), torch.randn(2, 50, 20)
    expected, device = run_model(model, features), torch.device("cuda")
    valid = torch.ones(2, 12, dtype=torch.bool, device=device)
    actual = predict(place(model, device), features.to(device), valid, "auto")
    torch.testing.assert_close(actual, expected, atol=0.05, rtol=0, check_device=False)


def test_rcrnn_initializes_xavier_weights_and_zero_biases():
    model = RCRNN(Dimensions(128, 10))
    assert not any(p.any() for name, p in model.named_parameters() if "bias" in name)
    weight = model.blocks[2][0].weight
    assert weight.std().item() == pytest.approx((2 / (49 * (16 + 32))) ** 0.5, rel=0.02)


@pytest.mark.parametrize(
    ("option", "value"), [(Widths, []), (Widths, [8, 0]), (DropoutProbability, 1), (KernelSize, 4)]
)
def test_option_types_reject_invalid_values(option, value):
    with pytest.raises(ValidationError):
        TypeAdapter(option).validate_python(value)


@both_precisions
def test_auxiliary_head_gives_its_fraction_of_logits_only_in_training(precision):
    model, features = build_narrow_model(CRNN, auxiliary_fraction=0.25), torch.randn(8, 400, 20)
    torch.nn.init.constant_(model.auxiliary_head.bias, 1000)
    is_auxiliary = run_model(model, features, precision).frame_logits > 500
    assert is_auxiliary.float().mean() == pytest.approx(0.25, abs=0.03)
    assert run_model(model.eval(), features, precision).frame_logits.max() < 500


@both_precisions
def test_branches_are_sampled_in_training_and_averaged_in_prediction(precision):
    model, features = build_narrow_model(CRNN, recurrent_branches=3), torch.randn(8, 400, 20)
    probabilities = torch.tensor([0.1, 0.2, 0.9])
    for branch, probability in zip([model, *model.other_branches], probabilities, strict=True):
        torch.nn.init.zeros_(branch.head.frames.weight)
        branch.head.start_at(probability)
    logits, _ = run_model(model, features, precision)
    values, counts = logits.detach().sigmoid().round(decimals=3).unique(return_counts=True)
    torch.testing.assert_close(values, probabilities)
    assert (counts / counts.sum()).tolist() == pytest.approx([1 / 3] * 3, abs=0.04)
    logits, clip_probabilities = run_model(model.eval(), features, precision)
    for averaged in logits.sigmoid(), clip_probabilities:
        torch.testing.assert_close(averaged, torch.full_like(averaged, 0.4))
