"""The statistics of a data set that a configurator receives."""

from collections.abc import Mapping
from dataclasses import dataclass, field


@dataclass(frozen=True)
class Quantiles:
    """The 10%, 50% and 90% quantiles of some times, in seconds."""

    low: float
    median: float
    high: float


@dataclass(frozen=True)
class ClassProfile:
    """The statistics of one class. A value is None if the labels do not determine it."""

    label_count: int
    """Its events and tags in the training splits."""
    durations: Quantiles | None = None
    gaps: Quantiles | None = None
    """From an event's offset to the next onset of this class in the same recording."""
    band_hz: tuple[float, float] | None = None
    """The lowest and the highest frequency at which its events exceed the background."""


@dataclass(frozen=True)
class DatasetProfile:
    """What a configurator knows about a data set. `dataclasses.asdict` returns JSON values."""

    sample_rates: tuple[int, ...]
    """The rates in a sample of the recordings, in Hz and in ascending order. One that occurs
    only once is left out, unless all do."""
    hours: Mapping[str, float]
    """The audio of each training split that the data set has, and of `select`."""
    recording_durations: Quantiles
    classes: Mapping[str, ClassProfile] = field(default_factory=dict)
    event_durations: Quantiles | None = None
    """Over all classes. None if there are no event times."""
    event_gaps: Quantiles | None = None
    """Between consecutive events of one class, over all classes."""
    polyphony: float | None = None
    """The mean number of simultaneous events, over the time in which there is at least one."""
    select_has_events: bool = True
    """False if the validation split has only tags."""
    test_has_events: bool = True
    """False if no test split has event times. This is the kind of its labels, not their content."""
