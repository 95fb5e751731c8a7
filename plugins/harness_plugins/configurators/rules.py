"""The built-in configurator: rules that depend only on the data set's profile."""

import math
from collections.abc import Iterator
from dataclasses import replace
from typing import Annotated, Any

from pydantic import Field, PositiveInt

from harness import Configurator, DatasetProfile, Override
from harness_plugins.configurators import resolution
from harness_plugins.configurators.encoder_fit import check_encoder_fit
from harness_plugins.configurators.recipe_content import (
    Config,
    has_options,
    list_pretrained_features,
    to_mapping,
)
from harness_plugins.configurators.regularization import configure_regularization
from harness_plugins.configurators.resolution import DCASE_COLLAR, Decision

MEL_OPTIONS = ("sample_rate", "f_min", "f_max", "hop", "n_fft", "mels")
"""The rules configure the features plugins that have all of these options."""
DEFAULT_STRIDE = 4
"""Of the built-in models, unless `time_pooling` is given."""
STEPS_PER_EPOCH = 8
"""At the `small` scale, for which the step counts below are stated."""
MIN_STEPS = 960
STEPS_FOR_ONE_HOUR = 2000
MIN_PRETRAINED_STEPS, PRETRAINED_STEP_FRACTION = 240, 0.25
MIN_CLASS_LABELS = 3
"""A class with fewer training labels affects no choice, unless no class has that many."""
STUDENT_ROUNDS = 2
FEW_MELS, MANY_MELS = 32, 64
STEP_FRAMES = (1, 2, 4, 6, 10)


class Rules(Configurator):
    """Derives the features, window, collar, decoder and training length from the data.

    `collar`, in seconds, replaces the derived collar in everything that depends on it.
    `max_steps` limits the steps of a teacher and its student rounds together. It holds for windows
    of up to 320 hops and 32 mel bands, and is lower in proportion for larger ones.
    `training_stages` get a training length and regularization, and `student_stages` a number of
    rounds. By default, these are all stages with a model, and all stages with a teacher.
    `fallback_stage` is excluded from every ensemble if the first stage's encoder suits the data.
    """

    def __init__(
        self,
        *,
        collar: Annotated[float, Field(gt=0, le=3600)] | None = None,
        max_steps: PositiveInt = 5760,
        training_stages: tuple[str, ...] | None = None,
        student_stages: tuple[str, ...] | None = None,
        fallback_stage: str | None = None,
    ) -> None:
        self.collar, self.max_steps, self.fallback_stage = collar, max_steps, fallback_stage
        self.training_stages, self.student_stages = training_stages, student_stages

    def configure(self, profile: DatasetProfile, recipe: Config) -> list[Override]:
        classes = {
            name: item
            for name, item in profile.classes.items()
            if item.label_count >= MIN_CLASS_LABELS
        }
        profile = replace(profile, classes=classes or profile.classes)
        collar = resolution.choose_collar(profile)
        if self.collar is not None:
            collar = Decision(self.collar, "The collar is set by `configure.collar`.")
        frame = resolution.choose_frame_seconds(profile, collar.value)
        stages = _select_stages(recipe, "model", self.training_stages)
        first_stage: Config = next(iter(stages.values()), {})
        first_model = to_mapping(first_stage.get("model"))
        stride = math.prod(first_model.get("time_pooling", [DEFAULT_STRIDE]))

        overrides = list(_configure_collar(self, profile, recipe, collar))
        is_encoder_fit = False
        for encoder in list_pretrained_features(self, first_stage)[:1]:
            is_encoder_fit, reason = check_encoder_fit(profile, encoder, frame.value)
            if is_encoder_fit:
                frame = Decision(encoder.hop / encoder.sample_rate, reason)
            overrides += self._configure_fallback(recipe, Decision(is_encoder_fit, reason))
        hop_seconds, mels = frame.value / stride, MANY_MELS
        features = to_mapping(recipe.get("features", "log_mel"))
        if has_options(self, "features", features, *MEL_OPTIONS):
            feature_overrides, hop_seconds, mels = _configure_features(
                profile, features, frame, stride, FEW_MELS if is_encoder_fit else MANY_MELS
            )
            overrides += feature_overrides
        window = resolution.choose_window_seconds(profile, hop_seconds)
        overrides.append(Override("window_seconds", *window))
        if has_options(self, "decoders", recipe.get("decoder"), "step_frames"):
            overrides += _configure_step_frames(profile, hop_seconds * stride)
        overrides += configure_regularization(self, profile, stages)
        students = _select_stages(recipe, "teacher", self.student_stages)
        window_size = window.value / hop_seconds * mels
        overrides += self._configure_schedule(profile, stages, students, window_size)
        return overrides

    def _configure_fallback(self, recipe: Config, fit: Decision[bool]) -> Iterator[Override]:
        for name, stage in _select_stages(recipe, "members", None).items():
            if isinstance(stage["members"], list) and self.fallback_stage in stage["members"]:
                excluded = [self.fallback_stage] if fit.value else []
                yield Override(f"stages.{name}.exclude", excluded, fit.reason)

    def _configure_schedule(
        self, profile: DatasetProfile, stages: Config, students: Config, window_size: float
    ) -> Iterator[Override]:
        rounds, reason = 0, "There is no weak or unlabelled audio for a teacher to label."
        if students and profile.hours.keys() & {"weak", "unlabeled"}:
            rounds, reason = STUDENT_ROUNDS, "There is weak or unlabelled audio to label."
        for name in students:
            yield Override(f"stages.{name}.rounds", rounds, reason)

        hours = sum(hours for split, hours in profile.hours.items() if split != "select")
        total_steps = STEPS_FOR_ONE_HOUR * math.sqrt(hours)
        # Larger windows get fewer steps, so that `max_steps` bounds the training time.
        step_limit = self.max_steps * min(1, resolution.WINDOW_HOPS * FEW_MELS / window_size)
        for name, stage in stages.items():
            min_steps, fraction = MIN_STEPS, 1.0
            reason = f"Training length follows the {hours:.2g} h of audio, up to `max_steps`."
            if list_pretrained_features(self, stage):
                min_steps, fraction = MIN_PRETRAINED_STEPS, PRETRAINED_STEP_FRACTION
                reason += " Pretrained features need fewer steps."
            steps = max(min_steps, fraction * total_steps / (1 + rounds))
            max_epochs = max(1, step_limit // (1 + rounds)) / self.steps_per_epoch
            check_epochs = min(round(steps / STEPS_PER_EPOCH / 2), max_epochs / 2)
            check_epochs = math.floor(check_epochs) or check_epochs
            yield Override(f"stages.{name}.epochs", 2 * check_epochs, reason)
            yield Override(f"stages.{name}.check_epochs", check_epochs, reason)


def _select_stages(recipe: Config, key: str, names: tuple[str, ...] | None) -> Config:
    """Return the stages that state `key`, restricted to `names` unless that is None."""
    return {
        name: stage
        for name, stage in recipe["stages"].items()
        if stage.get(key) and (names is None or name in names)
    }


def _configure_collar(
    configurator: Configurator, profile: DatasetProfile, recipe: Config, collar: Decision[float]
) -> Iterator[Override]:
    decoders = {
        "decoder": recipe.get("decoder"),
        "select.decoder": recipe.get("select", {}).get("decoder"),
    }
    for key, decoder in decoders.items():
        if has_options(configurator, "decoders", decoder, "collar"):
            yield Override(f"{key}.collar", *collar)
    if collar.value == DCASE_COLLAR:
        return
    event_f1 = {"name": "event_f1", "collar": collar.value}
    if profile.select_has_events:
        yield Override("select.metric", event_f1, collar.reason)
    if profile.test_has_events:
        # `event_f1` keeps DCASE's collar, so that its values are comparable between runs.
        metrics: dict[str, Any] = {f"event_f1_{1000 * collar.value:g}ms": event_f1}
        for name in ("event_f1", "psds1", "psds2", "psds1_exact", "psds2_exact"):
            metrics[name] = {"name": name}
        yield Override("metrics", metrics, collar.reason)


def _configure_features(
    profile: DatasetProfile, options: Config, frame: Decision[float], stride: int, max_mels: int
) -> tuple[list[Override], float, int]:
    """Return the mel options that suit the user's `options`, the hop in seconds, and `mels`."""
    (low_hz, high_hz), band_reason = resolution.choose_band(profile)
    high_hz = options.get("f_max") or high_hz
    sample_rate = options.get("sample_rate") or resolution.find_sample_rate(profile, high_hz)
    high_hz = min(high_hz, sample_rate / 2)
    low_hz = options.get("f_min", low_hz if low_hz < high_hz else 0)
    if low_hz >= high_hz:
        high_hz = sample_rate / 2
    hop = options.get("hop") or max(1, round(frame.value * sample_rate / stride))
    n_fft = options.get("n_fft") or 2 ** math.ceil(math.log2(2 * hop))
    bin_count = round((high_hz - low_hz) * n_fft / sample_rate)
    mels = options.get("mels") or (max_mels if bin_count > 2 * MANY_MELS else FEW_MELS)
    overrides = [
        Override("features.sample_rate", sample_rate, band_reason),
        Override("features.f_min", low_hz, band_reason),
        Override("features.f_max", high_hz, band_reason),
        Override("features.hop", hop, frame.reason),
        Override("features.n_fft", n_fft, "The FFT spans at least two hops."),
        Override("features.mels", mels, f"The band holds {bin_count} FFT bins."),
    ]
    return overrides, hop / sample_rate, mels


def _configure_step_frames(profile: DatasetProfile, frame_seconds: float) -> Iterator[Override]:
    durations = resolution.get_typical_durations(profile)
    if durations:
        longest_frames = max(durations) / frame_seconds
        candidates = [step for step in STEP_FRAMES if step <= max(2, longest_frames / 4)]
        reason = f"The longest class's events span {longest_frames:.0f} output frames."
        yield Override("decoder.step_frames", candidates, reason)
