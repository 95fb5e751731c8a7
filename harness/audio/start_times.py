"""A recording's start time, from its metadata or its name. It is naive if they state no zone."""

import re
from contextlib import suppress
from datetime import UTC, datetime, timedelta, timezone
from pathlib import Path

from harness.audio.reader import DecodingError
from harness.audio.wav import parse_guano, read_wav_layout
from harness.errors import HarnessError

_DATE = r"(?P<year>(19|20)\d\d)\D?(?P<month>\d\d)\D?(?P<day>\d\d)"
_TIME = r"(?P<hour>\d\d)[-:._]?(?P<minute>\d\d)[-:._]?(?P<second>\d\d)"
_UTC_OFFSET = re.compile(r"(?:UTC|GMT|Z)?(?:([+-])([01]?\d)(?::?([0-5]\d))?)?", re.IGNORECASE)

_METADATA_TIME = re.compile(rf"{_DATE}\D?{_TIME}(\.(?P<fraction>\d+))? ?(?P<zone>Z|[+-][\d:]+)?")
_AUDIOMOTH_COMMENT = re.compile(
    rf"Recorded at {_TIME}(\.(?P<fraction>\d+))? (?P<day>\d\d)/(?P<month>\d\d)/(?P<year>\d{{4}})"
    r"( \((?P<zone>UTC[^)]*)\))?"
)
_BWF_ORIGINATION = slice(320, 338)
"""The bytes of OriginationDate and OriginationTime in a `bext` chunk."""

# AudioMoth, Song Meter (with `$` for GPS time, and a fraction) and Swift (with a UTC offset).
_NAME_TIME = re.compile(
    rf"(?<!\d){_DATE}(_?(?P<iso>T)|[-_$ ])?{_TIME}(?!\d)"
    r"(_(?P<fraction>\d{3}|\d{6})\Z)?"
    r"((?(iso)[_(]?|([_(]|(?=[Z+])))(?P<zone>Z(?![^\W_])|[+-][01]\d(00|30|45)(?!\d)))?"
)
_SOUNDTRAP_NAME = re.compile(rf"(?<=\d)\.(?P<year>\d\d)(?P<month>\d\d)(?P<day>\d\d){_TIME}(?!\d)")
_HEXADECIMAL_NAME = re.compile(r"(?=.*[A-F])[56][0-9A-F]{7}")
"""Early AudioMoth firmware names a file by its Unix time."""
_CHANNEL_SUFFIX = re.compile(r"(_(_[01]_|0\+1))?[-_ ]*\Z")

_DIRECTIVE_PATTERNS = {
    **dict.fromkeys("ymdHMS", r"\d\d"),
    "Y": r"\d{4}",
    "j": r"\d{3}",
    "f": r"\d{1,6}",
    "b": r"[A-Za-z]{3}",
    "z": r"(?:Z|[+-]\d\d:?\d\d)",
    "%": "%",
}


def parse_utc_offset(text: str) -> timezone | None:
    """Return the zone that `UTC`, `Z`, `UTC-4`, `+0530` or `-3:30` states, or None."""
    match = _UTC_OFFSET.fullmatch(text)
    if not text or not match:
        return None
    offset = timedelta(hours=int(match[2] or 0), minutes=int(match[3] or 0))
    return timezone(-offset if match[1] == "-" else offset)


def read_recorder_metadata(path: Path) -> dict[bytes, bytes]:
    """Return `WavLayout.metadata`, which is empty for other formats."""
    with suppress(DecodingError), path.open("rb", buffering=0) as file:
        layout = read_wav_layout(file)
        return layout.metadata if layout else {}
    return {}


def parse_metadata_start(metadata: dict[bytes, bytes]) -> datetime | None:
    """Return the start time in GUANO, else in AudioMoth's comment, else in BWF."""
    for pattern, content in (
        (_METADATA_TIME, parse_guano(metadata.get(b"guan", b"")).get(b"Timestamp", b"")),
        (_AUDIOMOTH_COMMENT, metadata.get(b"LIST", b"")),
        (_METADATA_TIME, metadata.get(b"bext", b"")[_BWF_ORIGINATION]),
    ):
        start = _to_datetime(pattern.search(content.decode("latin-1")))
        if start:
            return start
    return None


def parse_recorder_name(name: str) -> tuple[str, datetime | None]:
    """Return the recorder's name, or "", and the start time in the usual file names."""
    stem = Path(name).stem
    if _HEXADECIMAL_NAME.fullmatch(stem):
        return "", datetime.fromtimestamp(int(stem, 16), UTC)
    for pattern in _SOUNDTRAP_NAME, _NAME_TIME:
        for match in pattern.finditer(stem):
            start = _to_datetime(match)
            if start:
                return _CHANNEL_SUFFIX.sub("", stem[: match.start()]), start
    return "", None


def compile_time_pattern(pattern: str) -> re.Pattern[str]:
    """Return a regular expression that finds the text of the `strptime` format `pattern`."""
    parts = re.split(r"%(.?)", pattern)
    directives = "".join(parts[1::2])
    is_supported = set(parts[1::2]) <= _DIRECTIVE_PATTERNS.keys()
    is_unique = len(set(directives)) == len(directives)
    is_complete = all(set(group) & set(directives) for group in ("Yy", "mbj", "dj", "H"))
    if not (is_supported and is_unique and is_complete):
        supported = " ".join(f"%{directive}" for directive in _DIRECTIVE_PATTERNS)
        raise HarnessError(
            f"--time-pattern needs a date and an hour, as in %d%m%Y-%H%M, with each of {supported} "
            f"at most once; got '{pattern}'."
        )
    parts[::2] = map(re.escape, parts[::2])
    parts[1::2] = [_DIRECTIVE_PATTERNS[directive] for directive in parts[1::2]]
    return re.compile(rf"(?<!\d){''.join(parts)}(?!\d)")


def _to_datetime(match: re.Match[str] | None) -> datetime | None:
    if match is None:
        return None
    fields = match.groupdict("")
    year, month, day = (int(fields[key]) for key in ("year", "month", "day"))
    hour, minute, second = (int(fields[key]) for key in ("hour", "minute", "second"))
    microsecond = int(fields.get("fraction", "")[:6].ljust(6, "0"))
    zone = parse_utc_offset(fields.get("zone", ""))
    try:
        year += 2000 * (year < 100)
        return datetime(year, month, day, hour, minute, second, microsecond, zone)
    except ValueError:
        return None
