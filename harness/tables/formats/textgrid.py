"""Praat TextGrids, in the long and the short text format."""

import codecs
import re
from pathlib import Path
from typing import Any

from harness.errors import HarnessError, format_suggestion
from harness.tables.events import Event, Events
from harness.tables.label_format import LabelFormat
from harness.tables.label_types import OWN_CLIP, LabelOptions, Labels
from harness.tables.names import get_spelling_key
from harness.tables.parsing import limits
from harness.tables.parsing.columns import is_comment_column

# What precedes a value: white space and, in the long format, a key such as `intervals: size =`.
_KEY = r"\s++(?:[a-z: ]++=\s*+)?+"
_TIER_COUNT = re.compile(rf"<exists>{_KEY}(\d{{1,9}})")
# A tier starts with its class, name, start time, end time and entry count.
_ENTRY_COUNT = re.compile(rf'"(?:Interval|Text)Tier"{_KEY}".*"(?:{_KEY}\S++){{2}}{_KEY}(\d{{1,9}})')
_EXPONENT_TIME = re.compile(r"\b((?:xmin|xmax|number) ?= ?)(\d[\d.]*+[eE][-+]?\d+)")
_NEGATIVE_TIME = re.compile(r"\b(xmin|number) ?= ?-[0.]*[1-9]")


class TextGridFormat(LabelFormat):
    """A Praat TextGrid in the long or the short text format."""

    suffixes = (".textgrid",)
    priority = -1

    def read(self, path: Path, options: LabelOptions) -> Labels:
        """Return the intervals and points that have text, from every tier or the configured one."""
        tiers = _read_tiers(path)
        tier_name = options.columns.get("label")
        if tier_name is None:
            selected = [tier for tier in tiers if not is_comment_column(tier["name"])]
        else:
            selected = [
                t for t in tiers if get_spelling_key(t["name"]) == get_spelling_key(tier_name)
            ]
            if not selected:
                suggestion = format_suggestion(tier_name, [tier["name"] for tier in tiers])
                raise HarnessError(f"{path} has no tier '{tier_name}'. {suggestion}")
        events = []
        for tier in selected:
            for *times, label in tier["entries"]:
                # Intervals without text fill the gaps of a tier, but every point is a label.
                if label or len(times) == 1:
                    events.append(Event(times[0], times[-1], label))
        labelled = Events.from_clips({OWN_CLIP: events}, source=str(path))
        return Labels.from_events("TextGrid", labelled, options)


def _read_tiers(path: Path) -> list[dict[str, Any]]:
    """Return each tier's `name` and `entries`, which are (start, end, text) or (time, text)."""
    from praatio.utilities.textgrid_io import parseTextgridStr

    try:
        limits.check_limit(path, path.stat().st_size, limits.MAX_BYTES, "bytes")
        is_utf_16 = path.read_bytes().startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
        # praatio drops a last entry that no line break follows.
        text = path.read_text("utf-16" if is_utf_16 else "utf-8") + "\n"
        # Nor does it parse the exponent that Praat gives small times.
        text = _EXPONENT_TIME.sub(lambda match: f"{match[1]}{float(match[2]):.15f}", text)
        tiers: list[dict[str, Any]] = parseTextgridStr(text, includeEmptyIntervals=True)["tiers"]
        for tier in tiers:
            tier["entries"] = [(*map(float, times), label) for *times, label in tier["entries"]]
    except HarnessError:
        raise
    except UnicodeError:
        raise HarnessError(f"{path}: the text is not UTF-8. Save it again as UTF-8.") from None
    except Exception as error:  # praatio also lets IndexError, ValueError and others escape
        raise HarnessError(
            f"{path} is not a complete TextGrid in text form ({str(error)[:200]}). In Praat, use "
            '"Save as text file".'
        ) from None
    if not tiers:
        raise HarnessError(f"{path} has no tiers.")
    # praatio ignores the declared counts, and drops the sign of a time in the long format.
    declared_counts = list(map(int, _TIER_COUNT.findall(text) + _ENTRY_COUNT.findall(text)))
    if declared_counts != [len(tiers), *(len(tier["entries"]) for tier in tiers)]:
        raise HarnessError(
            f"{path} is truncated or corrupt: it does not hold the number of tiers, intervals or "
            "points that it declares. Save it again from Praat."
        )
    if _NEGATIVE_TIME.search(text):
        raise HarnessError(f"{path} has negative times. Shift its times to start at 0 in Praat.")
    return tiers
