"""The scales that a recipe can run at. Plugins adapt to them through `scale_defaults`."""

from dataclasses import dataclass
from typing import Literal

ScaleName = Literal["demo", "small", "paper"]


@dataclass(frozen=True)
class Scale:
    name: ScaleName
    steps_per_epoch: int
    batch_factor: float
    """Multiplies the window counts in a stage's `batch`."""
    check_epochs: int
    """The default interval between validations, in epochs."""
    checked_windows: int
    """The maximum number of held-out windows of each training split that a validation uses."""


SCALES: dict[str, Scale] = {
    scale.name: scale
    for scale in (
        Scale("demo", steps_per_epoch=2, batch_factor=1 / 3, check_epochs=25, checked_windows=16),
        Scale("small", steps_per_epoch=8, batch_factor=1 / 3, check_epochs=20, checked_windows=32),
        Scale("paper", steps_per_epoch=118, batch_factor=1, check_epochs=1, checked_windows=256),
    )
}
