"""The field's spellings of each column, and the column that has each role in a header."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import NamedTuple

from harness.errors import HarnessError
from harness.tables.names import get_spelling_key
from harness.tables.parsing.numbers import UNITS_PER_SECOND, parse_time_unit

# For each role, groups of spelling keys. A column of an earlier group wins over one of a later.
_SPELLINGS = {
    "filename": (
        "filename",
        "beginfile",
        "audiofilename audiofile soundfile soundfiles wavfile infile fname file filenames",
        "beginpath filepath audiopath wavpath notatedpath path",
        "segmentid",
        "recording recordingname clip clipname audio wav",
        "recordingid clipid audioid fileid",
    ),
    "onset": ("onset", "begintime", "onsettime starttime", "start begin", "tmin xmin", "from"),
    "offset": ("offset", "endtime", "offsettime stoptime", "end stop", "tmax xmax", "to"),
    "duration": ("duration", "dur deltatime", "length"),
    "file_offset": ("fileoffset",),
    "label": (
        "eventlabel",
        "eventlabels",
        "annotation species label labels class classes classname commonname",
        "event eventclass eventtype soundevent category tag tags",
        "scientificname",
        "speciescode",
        "calltype syllable",
        "name",
    ),
    "confidence": ("confidence", "score probability prob"),
    "verdict": ("verdict", "valid isvalid correct iscorrect accepted presence present ispresent"),
    "split": ("split", "subset partition set datasplit"),
    "site": (
        "site siteid sitename",
        "patient patientid subject subjectid",
        "recorder recorderid deviceid stationid",
        "location locationid",
    ),
    "channel": ("channel",),
    "low_frequency": ("lowfrequency lowfreq lowfreqhz freqlow freqmin fmin",),
    "high_frequency": ("highfrequency highfreq highfreqhz freqhigh freqmax fmax",),
}
_ROLES = {
    key: (role, rank)
    for role, groups in _SPELLINGS.items()
    for rank, group in enumerate(groups)
    for key in group.split()
}
ROLES = tuple(_SPELLINGS)
TIME_ROLES = ("onset", "offset", "duration", "file_offset")

_COMMENT = re.compile(r"(note|comment|remark|description)s?")
_METADATA = re.compile(
    r"|(row|selection)?(id|index|no|number)?|unnamed:\d+|selection|view|channels?|fold"
    r"|scene(label)?|date|year|annotator|observer|lat(itude)?|lon(g|gitude)?|(sample|sampling)rate"
    r"|(begin|end)(file|path|date|clock|hour|sample).*"
)
_BRACKETED_UNIT = re.compile(r"(.+)[(\[](?:in )?([^()\[\]]*)[)\]]")
_UNIT_SUFFIX = re.compile(rf"(.+?)(?:in)?({'|'.join(UNITS_PER_SECOND)}|samples?|frames?)")
_CLOCK_UNIT = re.compile(r"(h+:)?(m+|min):(s+|sec)([.,][smf0]+)?|hms")
_MAX_NAME_LENGTH = 80


class _Spelling(NamedTuple):
    role: str | None
    rank: int = 0
    unit: str = ""


@lru_cache(maxsize=4096)
def _parse_column_name(name: str) -> _Spelling:
    if len(name) > _MAX_NAME_LENGTH:
        return _Spelling(None)
    bracketed = _BRACKETED_UNIT.fullmatch(name)
    stem, unit = (bracketed[1], bracketed[2].strip().casefold()) if bracketed else (name, "")
    key = re.sub(r"[./,*?]", "", get_spelling_key(stem))
    if key in _ROLES:
        return _Spelling(*_ROLES[key], unit)
    suffixed = _UNIT_SUFFIX.fullmatch(key)
    if suffixed and _ROLES.get(suffixed[1], ("",))[0] in TIME_ROLES:
        return _Spelling(*_ROLES[suffixed[1]], suffixed[2])
    return _Spelling(None, unit=unit)


def _get_units_per_second(unit: str) -> float | None:
    return 1.0 if not unit or _CLOCK_UNIT.fullmatch(unit) else UNITS_PER_SECOND.get(unit)


def is_comment_column(name: str) -> bool:
    """Return whether a column or tier called `name` holds free text, and so no class names."""
    return _COMMENT.fullmatch(get_spelling_key(name)) is not None


@dataclass(frozen=True)
class Columns:
    """The roles of a table's columns.

    `configured` maps a role to the column name that the user gave it, which overrides the
    spelling table. `source` names the table in error messages.
    """

    names: Sequence[str]
    configured: Mapping[str, str]
    source: object = ""
    ignored: Sequence[str] = ()
    """The names of columns that have no meaning."""

    def _get_reserved_keys(self) -> set[str]:
        return set(map(get_spelling_key, [*self.configured.values(), *self.ignored]))

    def find_all(self, role: str) -> list[int]:
        """Return the indices of the columns that may have `role`, best spelling first."""
        keys = [get_spelling_key(name) for name in self.names]
        if role in self.configured:
            name = self.configured[role]
            exact = [index for index, other in enumerate(self.names) if other == name]
            return exact or [i for i, key in enumerate(keys) if key == get_spelling_key(name)]
        reserved = self._get_reserved_keys()
        indices = [
            index
            for index, name in enumerate(self.names)
            if _parse_column_name(name).role == role and keys[index] not in reserved
        ]
        return sorted(indices, key=self.get_rank)

    def get_rank(self, index: int) -> tuple[bool, int, bool]:
        """Return the sort key of a column among those of its role. Seconds precede samples."""
        spelling = _parse_column_name(self.names[index])
        units_per_second = (
            _get_units_per_second(spelling.unit) if spelling.role in TIME_ROLES else 1.0
        )
        return units_per_second is None, spelling.rank, units_per_second != 1.0

    def has(self, role: str) -> bool:
        """Return whether any column has `role`."""
        return bool(self.find_all(role))

    def find(self, role: str) -> int | None:
        """Return the index of the column with `role`, or None. A tie is an error."""
        indices = self.find_all(role)
        if len(indices) > 1 and self.get_rank(indices[0]) == self.get_rank(indices[1]):
            raise HarnessError(
                f"{self.source}: both '{self.names[indices[0]]}' and '{self.names[indices[1]]}' "
                f"may be the {role} column. Rename one, or set `columns` in the data set file."
            )
        return indices[0] if indices else None

    def get(self, role: str) -> int:
        """Return the index of the column with `role`, which must exist."""
        index = self.find(role)
        if index is None:
            raise HarnessError(f"{self.source} has no {self.configured.get(role, role)} column.")
        return index

    def list_unassigned(self, include_bracketed: bool = False) -> list[int]:
        """Return the indices of the columns that have no role and are not known metadata.

        A name that ends in brackets, such as `Low Freq (Hz)`, is taken for a measurement unless
        `include_bracketed` is set.
        """
        reserved = self._get_reserved_keys()
        indices = []
        for index, name in enumerate(self.names):
            key = get_spelling_key(name)[:_MAX_NAME_LENGTH]
            is_known = key in reserved or _METADATA.fullmatch(key) or is_comment_column(name)
            is_measurement = name.endswith((")", "]")) and not include_bracketed
            if not is_known and not is_measurement and _parse_column_name(name).role is None:
                indices.append(index)
        return indices

    def get_unit(self, index: int) -> str:
        """Return the unit in the name of a column, in lower case, or "" if it has none."""
        return _parse_column_name(self.names[index]).unit

    def get_units_per_second(self, index: int, time_unit: str | None) -> float:
        """Return the rate of a time column: of `time_unit` if set, else of the column's unit."""
        if time_unit is not None:
            return parse_time_unit(time_unit)
        unit = self.get_unit(index)
        units_per_second = _get_units_per_second(unit)
        if units_per_second is None:
            raise HarnessError(
                f"{self.source}: the column '{self.names[index]}' is in {unit}. Convert it to "
                "seconds, or set `time_unit` in the data set file, such as `time_unit: 32000 Hz`."
            )
        return units_per_second
