"""Checks a plugin against its contract, in one call from the plugin's own tests."""

import io
import json
from collections.abc import Callable, Sequence
from copy import deepcopy
from functools import partial
from typing import Any

import numpy as np
import torch
from torch.testing import assert_close

from harness import contracts
from harness.contracts import ClassProfile, Configurator, DatasetProfile, NamedParameters, Quantiles
from harness.data.windows.window_dataset import MAIN_FEATURES
from harness.decoding import Decoder, LabelledScores, RawScores
from harness.errors import HarnessError, format_suggestion
from harness.inference.base import BaseDetector
from harness.inference.loading import load_model
from harness.inference.network import predict_batch
from harness.recipe.loader import RecipeLoader
from harness.recipe.python_values import PythonValueConverter
from harness.registry import PluginSource, Registry
from harness.registry.hookspecs import KINDS
from harness.scoring import Events, FrameScores, Output, Truth, evaluate
from harness.tables.label_format import check_label_format
from harness.training.step import build_optimiser
from harness.training.synthetic import make_random_batch

CLIP_COUNT, FRAME_COUNT, BIN_COUNT, CLASS_COUNT, EXTRA_BIN_COUNT = 8, 24, 64, 3, 16

PluginBuilder = Callable[..., Any]


def check_plugin(
    kind: str,
    name: str | Callable[..., Any],
    *,
    files: Sequence[PluginSource] = (),
    **options: Any,
) -> None:
    """Raise AssertionError if a plugin violates the contract of its kind.

    Args:
        kind: The kind of plugin, such as "models".
        name: The plugin's registered name, or its class or function.
        files: Local `.py` files to load plugins from, as under a recipe's `plugins`.
        **options: The options to build the plugin with.
    """
    if kind not in KINDS:
        raise HarnessError(f"There is no kind '{kind}'. {format_suggestion(kind, KINDS)}")
    converter = PythonValueConverter()
    plugin_name, options = converter.convert([name, options])
    sources = [*files, *converter.direct_plugins]
    registry = Registry.discover(sources)
    spec = registry.resolve(kind, plugin_name, options)
    json.dumps(spec.to_json())
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(0)
        build = partial(registry.build, spec)
        if kind == "trainers":
            _check_trainer(build, registry)
        elif kind == "detectors":
            _check_detector(load_model(plugin_name, "cpu", sources))
        else:
            _CHECKS[kind](build)


def _require(condition: object, requirement: str) -> None:
    if not condition:
        raise AssertionError(f"Contract violation: {requirement}.")


def _require_close(
    actual: torch.Tensor, expected: torch.Tensor, requirement: str, atol: float = 1e-4
) -> None:
    assert_close(actual, expected, atol=atol, rtol=2e-3, msg=f"Contract violation: {requirement}.")


def _round_trip_state(state: dict[str, Any]) -> dict[str, Any]:
    """Save and load `state` as a checkpoint does."""
    buffer = io.BytesIO()
    torch.save(state, buffer)
    buffer.seek(0)
    return torch.load(buffer, weights_only=True)


def _make_batch(stride: int = 4, extras: Sequence[str] = ()) -> contracts.Batch:
    shapes = {MAIN_FEATURES: (FRAME_COUNT * stride + stride // 2, BIN_COUNT)}
    shapes |= dict.fromkeys(extras, (FRAME_COUNT, EXTRA_BIN_COUNT))
    return make_random_batch(shapes, CLIP_COUNT, FRAME_COUNT, CLASS_COUNT)


def _check_features(build: PluginBuilder) -> None:
    features: contracts.Features = build().eval()
    audio = torch.randn(3, features.sample_rate) * torch.tensor([[0.3], [0.001], [0.0]])
    extracted = features.extract(audio).float()
    _require(
        extracted.shape[::2] == (3, features.bins),
        "Features.extract must return the shape [B, T, bins]",
    )
    _require(
        extracted.shape[1] >= features.sample_rate // features.hop - 1,
        "Features.extract must return one frame for every `hop` samples",
    )
    features.fit(iter(extracted))
    finished = features.finish(extracted)
    _require(finished.isfinite().all(), "features must be finite, also for digital silence")
    restored: contracts.Features = build().eval()
    restored.load_state_dict(features.state_dict())
    unbatched = restored.finish(restored.extract(audio[1:2]).float())
    # A deep network's rounding errors vary with the batch size, and standardization amplifies them.
    atol = 0.05 if isinstance(features, contracts.Encoder) else 1e-4
    requirement = "a clip's features must depend only on the clip and state_dict"
    _require_close(unbatched, finished[1:2], requirement, atol)


class _AnyExtras(dict[str, int]):
    def __missing__(self, name: str) -> int:
        return EXTRA_BIN_COUNT


def _check_model(build: PluginBuilder) -> None:
    dimensions = contracts.Dimensions(BIN_COUNT, CLASS_COUNT, _AnyExtras())
    model: contracts.Model = build(dimensions)
    batch = _make_batch(model.stride, model.extras)
    for precision in ("auto", "float32"):
        model.zero_grad()
        logits, tags = predict_batch(model.train(), batch, precision)
        _require(
            logits.shape == (CLIP_COUNT, FRAME_COUNT, CLASS_COUNT),
            "frame_logits must have the shape [B, T // stride, C]",
        )
        _require(
            tags.shape == (CLIP_COUNT, CLASS_COUNT), "clip_probabilities must have the shape [B, C]"
        )
        _require(((tags >= 0) & (tags <= 1)).all(), "clip_probabilities must be in [0, 1]")
        (logits.square().mean() + tags.square().mean()).backward()
        gradients = [p.grad for p in model.parameters() if p.grad is not None]
        _require(
            gradients and all(g.isfinite().all() for g in gradients),
            "gradients must exist and be finite",
        )
    restored: contracts.Model = build(dimensions)
    restored.load_state_dict(deepcopy(model).state_dict())
    with torch.no_grad():
        batched = predict_batch(model.eval(), batch, "float32")
        unbatched = predict_batch(restored.eval(), batch.map(lambda tensor: tensor[:1]), "float32")
    for actual, expected in zip(unbatched, batched, strict=True):
        _require_close(
            actual,
            expected[:1],
            "in eval mode, a prediction must depend only on its clip and state_dict",
        )


def _check_loss(build: PluginBuilder) -> None:
    loss: contracts.Loss = build()
    batch, logits = (
        _make_batch(),
        torch.randn(CLIP_COUNT, FRAME_COUNT, CLASS_COUNT, requires_grad=True),
    )
    prediction = contracts.Prediction(logits, logits.sigmoid().mean(dim=1))
    values = loss(prediction, batch).values()
    _require(
        all(v.shape == () and v.dtype == torch.float32 for v in values),
        "losses must be float32 scalars",
    )
    _require(all(v.isfinite() for v in values), "losses must be finite")
    _require(any(v.requires_grad for v in values), "at least one loss must require gradients")
    all_false = torch.zeros(CLIP_COUNT, dtype=torch.bool)
    unlabelled = loss(
        prediction, batch.replace(has_frames=all_false, has_tags=all_false, is_pseudo=all_false)
    )
    _require(
        all(v == 0 for v in unlabelled.values()), "a batch without targets must give losses of zero"
    )
    padded = batch.replace(valid=batch.valid & (torch.arange(FRAME_COUNT) < FRAME_COUNT // 2))
    changed = padded.replace(frames=torch.where(padded.valid[..., None], batch.frames, 1.0))
    _require(
        loss(prediction, padded) == loss(prediction, changed),
        "frames where Batch.valid is False must not affect any loss",
    )


def _check_augmentation(build: PluginBuilder) -> None:
    augmentation: contracts.Augmentation = build()
    batch = _make_batch(extras=["extra"])
    original = batch.map(torch.clone)

    def require_equal(
        actual: torch.Tensor, expected: torch.Tensor, requirement: str
    ) -> torch.Tensor:
        _require(torch.equal(actual, expected), requirement)
        return actual

    for seed in range(4):
        first, second = (augmentation(batch, torch.Generator().manual_seed(seed)) for _ in range(2))
        first.map(
            partial(require_equal, requirement="all random numbers must come from `generator`"),
            second,
        )
        batch.map(
            partial(require_equal, requirement="the input batch must not be modified in place"),
            original,
        )
        _require(first.features.shape == batch.features.shape, "Batch.features must keep its shape")
        _require(
            ((first.frames >= 0) & (first.frames <= 1)).all(), "Batch.frames must stay in [0, 1]"
        )
        if not augmentation.moves_targets:
            with_original_features = first.replace(features=batch.features, extras=batch.extras)
            with_original_features.map(
                partial(
                    require_equal,
                    requirement="with moves_targets = False, only features and extras may change",
                ),
                batch,
            )
    _check_augmentation_padding(augmentation, batch)


def _check_augmentation_padding(
    augmentation: contracts.Augmentation, batch: contracts.Batch
) -> None:
    """Reverse part of the padding in time, which keeps its statistics, and compare the results."""
    batch = batch.map(torch.clone)
    short_clips, start = slice(CLIP_COUNT // 2), FRAME_COUNT // 2
    batch.valid[short_clips, start:] = False
    batch.frames[short_clips, start:] = 0
    reordered = batch.map(torch.clone)
    for values, stride in (reordered.features, batch.stride), (reordered.extras["extra"], 1):
        padding = values[short_clips, (start + 2) * stride : (FRAME_COUNT - 2) * stride]
        padding.copy_(padding.flip(1))
    for seed in range(8):
        expected, actual = (
            augmentation(item, torch.Generator().manual_seed(seed)) for item in (batch, reordered)
        )
        valid_features = expected.valid.repeat_interleave(batch.stride, dim=1).nonzero().unbind(1)
        requirement = "padding, which mirrors events without their targets, must stay invalid"
        _require_close(
            actual.features[valid_features], expected.features[valid_features], requirement
        )
        _require_close(
            actual.extras["extra"][expected.valid],
            expected.extras["extra"][expected.valid],
            requirement,
        )


def _check_trainer(build: PluginBuilder, registry: Registry) -> None:
    def build_trainer() -> contracts.Trainer:
        options = {"widths": [4, 4], "gru_size": 4}
        model = registry.create(
            "models", "crnn", options, contracts.Dimensions(BIN_COUNT, CLASS_COUNT)
        )
        loss = registry.create("losses", "bce", {})
        predict = partial(predict_batch, precision="float32")
        optimiser_factory = partial(build_optimiser, registry, model)
        return build(contracts.Training(model, loss, predict, 1, 2, optimiser_factory))

    trainer, resumed, batch = build_trainer(), build_trainer(), _make_batch()
    _require(
        {"student", trainer.labels_with} <= trainer.candidates().keys(),
        "Trainer.candidates must include 'student' and `labels_with`",
    )
    initial = deepcopy(trainer.training.model)
    _require(all(v.isfinite() for v in trainer.step(batch, 0).values()), "losses must be finite")
    pairs = zip(initial.parameters(), trainer.training.model.parameters(), strict=True)
    _require(
        any(not torch.equal(*pair) for pair in pairs),
        "Trainer.step must update the model's parameters",
    )
    resumed.load_state_dict(_round_trip_state(trainer.state_dict()))
    for name, model in resumed.candidates().items():
        model.load_state_dict(trainer.candidates()[name].state_dict())
    for instance in (trainer, resumed):
        torch.manual_seed(1)
        instance.step(batch, 1)
    for name, model in resumed.candidates().items():
        actual, expected = model.state_dict(), trainer.candidates()[name].state_dict()
        _require(
            all(torch.equal(actual[k], expected[k]) for k in actual),
            "a trainer restored from state_dict must take the same step",
        )


def _check_optimiser(build: PluginBuilder) -> None:
    def build_for(model: torch.nn.Module) -> torch.optim.Optimizer:
        return build(NamedParameters(dict(model.named_parameters()), lr=0.01, weight_decay=0.0))

    def take_step(model: torch.nn.Module, optimiser: torch.optim.Optimizer) -> float:
        loss = model(inputs).square().mean()
        optimiser.zero_grad()
        loss.backward()
        optimiser.step()
        return loss.item()

    inputs = torch.randn(CLIP_COUNT, BIN_COUNT)
    model = torch.nn.Linear(BIN_COUNT, BIN_COUNT)
    optimiser = build_for(model)
    losses = [take_step(model, optimiser) for _ in range(5)]
    _require(losses[-1] < losses[0], "Optimizer.step must reduce a quadratic loss")
    resumed_model = deepcopy(model)
    resumed = build_for(resumed_model)
    resumed.load_state_dict(_round_trip_state(optimiser.state_dict()))
    take_step(model, optimiser)
    take_step(resumed_model, resumed)
    is_equal = torch.equal(model.weight, resumed_model.weight)
    _require(is_equal, "an optimiser restored from state_dict must take the same step")


def _check_ensembler(build: PluginBuilder) -> None:
    ensembler: contracts.Ensembler = build()
    member_indices = ensembler.pick(
        [contracts.Member(i * 7 % 25 / 25, i % 5, {}) for i in range(25)]
    )
    _require(
        member_indices and set(member_indices) <= set(range(25)),
        "Ensembler.pick must return one or more indices of `members`",
    )
    combined = ensembler.combine(
        torch.rand(len(member_indices), CLIP_COUNT, FRAME_COUNT, CLASS_COUNT)
    )
    _require(
        combined.shape == (CLIP_COUNT, FRAME_COUNT, CLASS_COUNT),
        "Ensembler.combine must reduce the first (member) axis",
    )
    _require(
        ((combined >= 0) & (combined <= 1)).all(), "Ensembler.combine must return values in [0, 1]"
    )


def _make_labelled_scores() -> LabelledScores:
    rng, classes = np.random.default_rng(0), [f"class{index}" for index in range(CLASS_COUNT)]
    boundaries = np.arange(FRAME_COUNT + 1) * 0.064
    clips = {f"{i}.wav": [(0.256, 1.024, classes[i % CLASS_COUNT])] for i in range(CLIP_COUNT)}
    noise = rng.random((CLIP_COUNT, 2, FRAME_COUNT, CLASS_COUNT), np.float32)
    raw = [RawScores(frames, tags, boundaries) for frames, tags in noise]
    truth = Truth(Events.from_clips(clips), dict.fromkeys(clips, FRAME_COUNT * 0.064))
    return LabelledScores(list(clips), classes, raw, truth)


def _check_decoder(build: PluginBuilder) -> None:
    decoder: Decoder = build()
    decoder.fit(_make_labelled_scores)
    restored: Decoder = build()
    restored.load_state_dict(json.loads(json.dumps(decoder.state_dict())))
    full_clip = _make_labelled_scores().raw[0]
    for raw in (
        full_clip,
        RawScores(full_clip.frames[:1], full_clip.tags[:1], full_clip.boundaries[:2]),
    ):
        processed = decoder.process(raw)
        _require(
            processed.shape == raw.frames.shape,
            "Decoder.process must return the shape of RawScores.frames",
        )
        _require(
            ((processed >= 0) & (processed <= 1)).all(),
            "Decoder.process must return values in [0, 1]",
        )
        _require(
            np.array_equal(processed, restored.process(raw)),
            "Decoder.state_dict must hold all fitted values",
        )
    thresholds = decoder.thresholds(CLASS_COUNT)
    _require(thresholds.shape == (CLASS_COUNT,), "Decoder.thresholds must have the shape [C]")
    _require(
        np.array_equal(thresholds, restored.thresholds(CLASS_COUNT)),
        "Decoder.state_dict must hold all fitted values",
    )


def _check_metric(build: PluginBuilder) -> None:
    labelled = _make_labelled_scores()
    values, times = [raw.frames for raw in labelled.raw], [raw.boundaries for raw in labelled.raw]
    output = Output(FrameScores(tuple(labelled.clips), tuple(labelled.classes), values, times))
    scores = evaluate(labelled.truth, output, {"": build()}, resamples=5)
    _require(
        scores and np.isfinite(scores[""].value),
        "Metric.score must return a finite value for frame scores and strong labels",
    )
    samples = scores[""].samples
    _require(
        samples is None or len(samples) == 5,
        "Metric.score must return one bootstrap sample for each resample",
    )


def _check_configurator(build: PluginBuilder) -> None:
    configurator: Configurator = build()
    content = RecipeLoader("best").load("small", {}).content
    seconds = Quantiles(0.1, 0.5, 2.0)
    tags_only = DatasetProfile(
        sample_rates=(44100,),
        hours={"weak": 1.0, "select": 0.2},
        recording_durations=Quantiles(5.0, 10.0, 10.0),
        classes={"class0": ClassProfile(100)},
        select_has_events=False,
        test_has_events=False,
    )
    with_events = DatasetProfile(
        sample_rates=(16000, 44100),
        hours={"strong": 1.0, "unlabeled": 2.0, "select": 0.2},
        recording_durations=tags_only.recording_durations,
        classes={"class0": ClassProfile(100, seconds, seconds, (200.0, 6000.0))},
        event_durations=seconds,
        event_gaps=seconds,
        polyphony=1.0,
    )
    for profile in (tags_only, with_events):
        argument = deepcopy(content)
        choices = configurator.configure(profile, argument)
        _require(argument == content, "Configurator.configure must not modify `recipe`")
        _require(all(choice.reason for choice in choices), "every Override must have a reason")
        json.dumps([choice.value for choice in choices])
        is_repeatable = choices == configurator.configure(profile, argument)
        _require(is_repeatable, "Configurator.configure must be deterministic")


def _check_detector(detector: BaseDetector) -> None:
    sample_rate = detector.grid.sample_rate
    noise = np.random.default_rng(0).normal(0, 0.1, sample_rate)
    (scores,) = detector.scores(noise, sample_rate).values
    _require(((scores >= 0) & (scores <= 1)).all(), "a detector's scores must be in [0, 1]")


_CHECKS = {
    "features": _check_features,
    "models": _check_model,
    "losses": _check_loss,
    "augmentations": _check_augmentation,
    "optimisers": _check_optimiser,
    "ensemblers": _check_ensembler,
    "decoders": _check_decoder,
    "metrics": _check_metric,
    "configurators": _check_configurator,
    "label_formats": lambda build: check_label_format(build()),
}
