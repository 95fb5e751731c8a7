"""Where and when a recording was made."""

import re
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta, tzinfo
from functools import cached_property
from pathlib import Path
from typing import NamedTuple
from zoneinfo import ZoneInfo

from harness.audio import percent_encode_filename
from harness.audio.start_times import compile_time_pattern, parse_recorder_name, parse_utc_offset
from harness.errors import HarnessError

_RECORDER_DIRECTORY = re.compile(r"Data(_?\w{1,2})?|(.*_)?20\d\d-?\d\d-?\d\d")
"""The directories that recorders create, which name no site."""


class RecordingContext(NamedTuple):
    site: str
    start: datetime | None
    """In the zone of the output. It is naive if the recorder's zone is unknown."""

    def format_clock_time(self, seconds: float) -> str | None:
        """Return the ISO 8601 time at `seconds` into the recording, if its start is known."""
        if self.start is None:
            return None
        zone, elapsed = self.start.tzinfo, timedelta(milliseconds=round(1000 * seconds))
        # Python adds to the wall clock, which is wrong across a change of daylight saving time.
        time = (
            (self.start.astimezone(UTC) + elapsed).astimezone(zone)
            if zone
            else self.start + elapsed
        )
        return time.isoformat(timespec="milliseconds")


@dataclass
class ContextOptions:
    """The options that give a recording its site and start time. See docs/surveys.md."""

    site_pattern: str | None = None
    time_pattern: str | None = None
    timezone: str | None = None
    recorder_timezone: str | None = None

    def __post_init__(self) -> None:
        self.recorder_zone = _parse_zone("--recorder-timezone", self.recorder_timezone)
        self.output_zone = _parse_zone("--timezone", self.timezone) or self.recorder_zone
        self._time_regex = compile_time_pattern(self.time_pattern) if self.time_pattern else None

    @cached_property
    def _site_regex(self) -> re.Pattern[str]:
        try:
            return re.compile(self.site_pattern or "")
        except re.error as error:
            raise HarnessError(f"--site-pattern is not a regular expression: {error}.") from None

    def get_context(self, name: str, path: str, metadata_start: str | None) -> RecordingContext:
        """Return the context of the recording `name` at `path`. `metadata_start` is ISO 8601."""
        recorder, start = parse_recorder_name(path)
        if self._time_regex:
            start = self._parse_time_pattern(self._time_regex, name)
        elif metadata_start:
            start = datetime.fromisoformat(metadata_start)
        site = self._match_site(name, path) if self.site_pattern else None
        site = site or _get_default_site(name, path, recorder)
        return RecordingContext(percent_encode_filename(site), start and self._convert(start, name))

    def _parse_time_pattern(self, regex: re.Pattern[str], name: str) -> datetime:
        for match in regex.finditer(name):
            with suppress(ValueError):
                return datetime.strptime(match[0], str(self.time_pattern))
        raise HarnessError(f"--time-pattern '{self.time_pattern}' matches no time in '{name}'.")

    def _match_site(self, name: str, path: str) -> str:
        match = self._site_regex.search(name) or self._site_regex.search(Path(path).as_posix())
        site = match and match[1 if match.groups() else 0]
        if not site:
            raise HarnessError(f"--site-pattern '{self.site_pattern}' does not match '{name}'.")
        return site

    def _convert(self, start: datetime, name: str) -> datetime:
        if self.output_zone is None:
            return start
        if start.tzinfo is None:
            if self.recorder_zone is None:
                raise HarnessError(
                    f"'{name}' does not state the time zone of its start, so it cannot be "
                    "converted to --timezone. Give --recorder-timezone, such as UTC or UTC-5."
                )
            start = start.replace(tzinfo=self.recorder_zone)
            if start.utcoffset() != start.replace(fold=1).utcoffset():
                raise HarnessError(
                    f"'{name}' starts at {start:%Y-%m-%d %H:%M}, which {self.recorder_zone} skips "
                    "or repeats. Most recorders ignore daylight saving time: give "
                    "--recorder-timezone the UTC offset that they were set to, such as UTC-5."
                )
        return start.astimezone(self.output_zone)


def _get_default_site(name: str, path: str, recorder: str) -> str:
    """Return the first directory in `name`, else `recorder`, else the last directory in `path`."""
    for directory in name.split("/")[:-1]:
        if not _RECORDER_DIRECTORY.fullmatch(directory):
            return directory
    if recorder:
        return recorder
    directories = reversed(Path(path).parts[:-1])
    return next((part for part in directories if not _RECORDER_DIRECTORY.fullmatch(part)), "")


def _parse_zone(option: str, text: str | None) -> tzinfo | None:
    if text is None:
        return None
    try:
        return parse_utc_offset(text.replace(" ", "")) or ZoneInfo(text)
    except (KeyError, ValueError, OSError):
        raise HarnessError(
            f"{option} takes a name such as Europe/Berlin, or an offset such as UTC or UTC-5; "
            f"got '{text}'."
        ) from None
