"""The resolved configuration of one training run, without its data."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass, fields
from typing import Any

from harness.inference.network import ModelConfig
from harness.registry import PluginSpec, Registry
from harness.runtime import Precision

AUGMENTATION_LISTS = ("augment", "student_noise", "teacher_noise")


@dataclass(frozen=True)
class Schedule:
    """The length of a training run and the interval between its validations, in steps."""

    steps: int
    steps_per_epoch: int
    steps_per_check: int


@dataclass(frozen=True)
class HoldoutConfig:
    """Which training clips are held out of the batches."""

    fold: int | None
    """The index of the held-out fold of every training split, from 0 to `folds` - 1, or None."""
    folds: int
    weak_share: float
    """The fraction of the weak split to hold out if `fold` is None."""
    checked_windows: int
    """The maximum number of held-out windows of each split that a validation uses."""


@dataclass(frozen=True)
class TrainingConfig:
    model_config: ModelConfig
    trainer: PluginSpec
    loss: PluginSpec
    augment: Mapping[str, tuple[PluginSpec, ...]]
    """The augmentations of each list that `AUGMENTATION_LISTS` names."""
    batch: Mapping[str, int]
    """The number of windows in a batch, by split."""
    schedule: Schedule
    holdout: HoldoutConfig
    select_metric: PluginSpec
    select_decoder: PluginSpec
    precision: Precision
    compile: bool
    seed: int
    class_balance: float = 0.0
    """The exponent, from 0 to 1, of the inverse class frequency that weights the sampling."""
    min_gap_frames: int = 0
    """The inactive target frames that are kept between two events of one class."""
    background_noise: float = 0.0
    """The probability that a clip is replaced by quiet noise without events."""

    def describe(self, registry: Registry) -> dict[str, Any]:
        """Return the JSON values that determine the result, with each plugin's source hash."""

        def to_json(value: Any) -> Any:
            match value:
                case PluginSpec():
                    return registry.get_fingerprint(value)
                case tuple():
                    return [to_json(item) for item in value]
                case Mapping():
                    return {key: to_json(item) for key, item in value.items()}
                case Schedule() | HoldoutConfig():
                    return asdict(value)
            return value

        values = {field.name: getattr(self, field.name) for field in fields(self)}
        return to_json({**vars(values.pop("model_config")), **values})
