"""The configurator contract: from a data set's profile to recipe values."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from harness.contracts.profile import DatasetProfile
from harness.errors import format_truncated_list
from harness.registry import PluginSource, Registry
from harness.registry.options import get_options

MIN_FRAMES_PER_EVENT = 2


@dataclass(frozen=True)
class Override:
    """One value that a configurator chooses."""

    key: str
    """A dotted recipe key, as in `--set`."""
    value: Any
    """A JSON value."""
    reason: str
    """One sentence that is printed with the value."""


class Configurator(ABC):
    plugin_files: Sequence[PluginSource] = ()
    """The recipe's local plugins, for `get_factory`. The harness sets it."""
    steps_per_epoch: int = 8
    """The number of steps in an epoch at the run's scale. The harness sets it."""

    def get_factory(self, kind: str, name: str) -> Callable[..., Any]:
        """Return the class or function of a plugin, to read its attributes."""
        return Registry.discover(self.plugin_files).get_factory(kind, name)

    def list_options(self, kind: str, name: str) -> list[str]:
        """List the names of a plugin's options."""
        return list(get_options(self.get_factory(kind, name)))

    @abstractmethod
    def configure(self, profile: DatasetProfile, recipe: Mapping[str, Any]) -> list[Override]:
        """Return the recipe values that suit the data that `profile` describes.

        `recipe` is the recipe's content as plain mappings and lists, including the user's
        values. It must not be modified.
        """


def find_resolution_problems(
    profile: DatasetProfile, frame_seconds: float, band_hz: tuple[float, float]
) -> list[str]:
    """Return a warning for each way in which a model cannot resolve the labelled events.

    `frame_seconds` is the length of the model's output frames, and `band_hz` holds the lowest and
    the highest frequency of its features.
    """
    too_short, too_close, out_of_band = [], [], []
    for name, statistics in profile.classes.items():
        durations, gaps, band = statistics.durations, statistics.gaps, statistics.band_hz
        if durations and durations.median < MIN_FRAMES_PER_EVENT * frame_seconds:
            too_short.append(f"{name} ({1000 * durations.median:.3g} ms)")
        if gaps and gaps.median < frame_seconds:
            too_close.append(f"{name} ({1000 * gaps.median:.3g} ms)")
        if band and (band[0] >= band_hz[1] or band[1] <= band_hz[0]):
            out_of_band.append(f"{name} ({band[0]:,.0f} to {band[1]:,.0f} Hz)")
    frames = f"Output frames of {1000 * frame_seconds:.3g} ms"
    features = f"Features from {band_hz[0]:,.0f} to {band_hz[1]:,.0f} Hz"
    problems = {
        f"{frames} are too long for the median event of": too_short,
        f"{frames} are longer than the median gap between events of": too_close,
        f"{features} exclude the band of": out_of_band,
    }
    return [f"{text} {format_truncated_list(names)}." for text, names in problems.items() if names]
