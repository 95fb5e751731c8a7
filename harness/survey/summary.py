"""Counts events, and the seconds that were recorded, by site, date and hour."""

import logging
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import UTC, tzinfo

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from harness.errors import HarnessError, format_count, format_truncated_list
from harness.survey.inputs import Survey
from harness.tables.parsing import limits

GROUP_COLUMNS = ("site", "date", "hour")
_SLOT_SECONDS = 900
"""Every UTC offset is a multiple of this, so no slot crosses an hour boundary in any zone."""

logger = logging.getLogger(__name__)


@dataclass
class Activity:
    """Both frames have `site`, and if every recording has a start time, `date` and `hour`."""

    effort: pd.DataFrame
    """Parts of recordings, with their `recorded_seconds`."""
    events: pd.DataFrame
    """Each event's `event_label`, at the time of its onset."""
    classes: list[str]
    clock: str
    """The time zone of the dates and hours, in words."""


def locate_activity(survey: Survey, by: Sequence[str]) -> Activity:
    """Assign a site, date and hour to each event and to each part of a recording."""
    options, names = survey.context_options, list(survey.recordings)
    entries = survey.recordings.values()
    contexts = [options.get_context(e.name, e.path, e.metadata_start) for e in entries]
    sites = np.array([context.site for context in contexts], object)
    durations = np.array([entry.duration for entry in entries])
    indices = pd.Index(names).get_indexer(pd.Index(survey.events["filename"]))
    events = pd.DataFrame({"site": sites[indices], "event_label": survey.events["event_label"]})
    undated = [name for name, context in zip(names, contexts, strict=True) if not context.start]
    if undated and {"date", "hour"} & set(by):
        raise HarnessError(
            f"No start time is in the metadata or name of {format_count(len(undated), 'recording')}"
            f": {format_truncated_list(undated)}. Give --time-pattern, or count only --by site."
        )
    if undated:
        effort = pd.DataFrame({"site": sites, "recorded_seconds": durations})
        return Activity(effort, events, survey.classes, "")

    zone = options.output_zone
    times = [context.start for context in contexts if context.start]
    # Without a zone to convert to, each recording's own clock is counted as if it were UTC.
    starts = np.array([(time if zone else time.replace(tzinfo=UTC)).timestamp() for time in times])
    # An event at the very end of a recording still belongs to its last recorded hour.
    onsets = np.minimum(survey.events["onset"].to_numpy(), durations[indices] - 1e-3).clip(0)
    events = events.assign(**_to_date_and_hour(starts[indices] + onsets, zone))

    first_slots = (starts // _SLOT_SECONDS).astype(np.int64)
    slot_counts = np.ceil((starts + durations) / _SLOT_SECONDS).astype(np.int64) - first_slots
    owners = np.repeat(np.arange(len(names)), slot_counts)
    ranks = np.arange(len(owners)) - (slot_counts.cumsum() - slot_counts)[owners]
    slot_starts = (first_slots[owners] + ranks) * _SLOT_SECONDS
    offsets = slot_starts - starts[owners]
    seconds = np.minimum(offsets + _SLOT_SECONDS, durations[owners]) - offsets.clip(0)
    effort = pd.DataFrame({"site": sites[owners], "recorded_seconds": seconds})
    effort = effort.assign(**_to_date_and_hour(slot_starts, zone))
    if zone:
        return Activity(effort, events, survey.classes, str(zone))
    clock_counts = Counter(str(time.tzinfo or "an unstated time zone") for time in times)
    clocks = format_truncated_list(f"{count} in {name}" for name, count in clock_counts.items())
    clock = f"each recorder's own clock ({clocks})"
    if {"date", "hour"} & set(by):
        logger.warning(f"Dates and hours follow {clock}. --timezone converts them.")
    return Activity(effort, events, survey.classes, clock)


def count_events(activity: Activity, by: Sequence[str]) -> pd.DataFrame:
    """Return a row for each class in each group that has audio, even if it has no events."""
    keys = ["survey", *by]  # a constant first key, so that `by` may be empty
    effort = activity.effort.assign(survey=0).groupby(keys, as_index=False)
    seconds = effort.agg(recorded_seconds=("recorded_seconds", "sum")).round(3)
    row_count = len(seconds) * len(activity.classes)
    limits.check_limit(
        "With this --by and --class, the summary", row_count, limits.MAX_ROWS, "rows"
    )
    counts = activity.events.assign(survey=0).groupby([*keys, "event_label"]).size()
    table = seconds.merge(pd.DataFrame({"event_label": activity.classes}, dtype=object), "cross")
    table = table.merge(counts.rename("event_count").reset_index(), "left")
    table["event_count"] = table["event_count"].fillna(0).astype(int)
    if "date" in by:
        table["date"] = np.datetime_as_string(table["date"].to_numpy().astype("datetime64[D]"))
    return table[[*by, "event_label", "event_count", "recorded_seconds"]]


def _to_date_and_hour(
    timestamps: NDArray[np.float64] | NDArray[np.int64], zone: tzinfo | None
) -> dict[str, NDArray[np.int64]]:
    """Return the days since 1970 and the hours of Unix `timestamps`, in `zone`."""
    times = pd.DatetimeIndex(timestamps.astype(np.int64).astype("datetime64[s]"), tz=UTC)
    local_times = times.tz_convert(zone or UTC).tz_localize(None).to_numpy()
    days, hours = np.divmod(local_times.astype("datetime64[h]").astype(np.int64), 24)
    return {"date": days, "hour": hours}
