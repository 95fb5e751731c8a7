"""Numbers and times as people type them: decimal commas, clock times and units."""

import re
from collections.abc import Sequence
from contextlib import suppress

import numpy as np
from numpy.typing import NDArray

from harness.errors import HarnessError

UNITS_PER_SECOND = {
    **dict.fromkeys(("s", "sec", "secs", "second", "seconds"), 1.0),
    **dict.fromkeys(("ms", "msec", "millis", "millisecond", "milliseconds"), 1000.0),
    **dict.fromkeys(("min", "mins", "minute", "minutes"), 1 / 60),
    **dict.fromkeys(("h", "hr", "hour", "hours"), 1 / 3600),
}
TIME_DECIMALS = 9
"""Computed times are rounded to this many decimals, so that 0.1 + 0.2 s is 0.3 s."""

_MAX_CELL_LENGTH = 100
_FLAGS = re.ASCII | re.IGNORECASE
_DECIMAL = r"(?:\d+(?:[.,]\d*)?|[.,]\d+)"
_NUMBER = re.compile(rf"[+-]?({_DECIMAL}(e[+-]?\d+)?|inf)", _FLAGS)
_CLOCK_TIME = re.compile(r"(?:(\d+):(?=[0-5]?\d:))?(\d+):([0-5]?\d(?:[.,]\d*)?)", _FLAGS)
_TIME_WITH_UNIT = re.compile(rf"({_DECIMAL})[ \xa0]?({'|'.join(UNITS_PER_SECOND)})", _FLAGS)
# Digit groups that cannot be decimals: they use spaces, or the other mark follows them.
_GROUPED_NUMBER = re.compile(
    r"[1-9]\d{0,2}(?:([ \xa0\u202f'])\d{3}(?:\1\d{3})*(?:[.,]\d+)?"
    r"|([.,])\d{3}(?:\2\d{3})*(?!\2)[.,]\d+)",
    _FLAGS,
)
_MAYBE_THOUSANDS = re.compile(r"[+-]?[1-9]\d{0,2},\d{3}(?!\d)")
_PLAIN_NUMBERS = re.compile(r"[0-9.eE+-]*")


class CellError(ValueError):
    """The cell at `index` cannot be parsed. `problem` completes a sentence that quotes the cell."""

    def __init__(self, index: int, problem: str) -> None:
        super().__init__(index, problem)
        self.index, self.problem = index, problem


def is_number(cell: str) -> bool:
    """Return whether `cell` is a number with a decimal point or a decimal comma."""
    return len(cell) <= _MAX_CELL_LENGTH and bool(_NUMBER.fullmatch(cell))


def is_time(cell: str) -> bool:
    """Return whether `cell` is a number, a clock time (`1:02.5`) or a time with a unit (`5 ms`)."""
    patterns = (_NUMBER, _CLOCK_TIME, _TIME_WITH_UNIT, _GROUPED_NUMBER)
    return len(cell) <= _MAX_CELL_LENGTH and any(pattern.fullmatch(cell) for pattern in patterns)


def parse_time_unit(unit: str) -> float:
    """Return the units per second of a name such as `ms`, or of a rate such as `32000 Hz`."""
    unit = unit.strip().casefold()
    rate = re.fullmatch(r"([1-9][0-9]{0,8}(?:\.[0-9]+)?) ?hz", unit)
    if rate:
        return float(rate[1])
    if unit not in UNITS_PER_SECOND:
        raise HarnessError(
            f"'{unit}' is not a time unit. Use s, ms, min, h, or for samples and frames their "
            "rate, such as 32000 Hz."
        )
    return UNITS_PER_SECOND[unit]


def parse_numbers(
    cells: Sequence[str],
    has_decimal_commas: bool = False,
    units_per_second: NDArray[np.float64] | None = None,
) -> NDArray[np.float64]:
    """Return `[cells]` numbers, with NaN for an empty cell. All cells share one decimal mark.

    Unless `has_decimal_commas`, `1,250` is rejected if no other cell shows what the comma means.
    With `units_per_second` [cells], the cells are times and become seconds; a clock time or a
    cell with its own unit overrides that rate.
    """
    rates = np.ones(len(cells)) if units_per_second is None else units_per_second
    if _PLAIN_NUMBERS.fullmatch("".join(cells)):
        with suppress(ValueError), np.errstate(over="ignore"):  # the slow path names the cell
            return np.array([float(cell or "nan") for cell in cells]) / rates
    cells = [_remove_digit_groups(cell) for cell in cells]
    _check_cells(cells, has_decimal_commas, units_per_second is not None)
    pairs = zip(cells, rates.tolist(), strict=True)
    return np.array([_parse_cell(cell.replace(",", ".") or "nan", rate) for cell, rate in pairs])


def _remove_digit_groups(cell: str) -> str:
    grouped = _GROUPED_NUMBER.fullmatch(cell)
    return cell.replace(grouped[1] or grouped[2], "") if grouped else cell


def _check_cells(cells: Sequence[str], has_decimal_commas: bool, are_times: bool) -> None:
    cell_with_point = next((cell for cell in cells if "." in cell), None)
    has_decimal_commas = has_decimal_commas or any(
        "," in cell and not _MAYBE_THOUSANDS.match(cell) for cell in cells
    )
    for index, cell in enumerate(cells):
        if cell and are_times and not is_time(cell):
            raise CellError(index, "is not a time. Write it like 1234.5 or 20:34.5.")
        if cell and not are_times and not is_number(cell):
            raise CellError(index, "is not a plain number. Write it like 1234.5, without a unit.")
        if "," in cell and cell_with_point:
            raise CellError(
                index,
                f"has a comma, but '{cell_with_point[:40]}' has a point. Use one decimal mark.",
            )
        if "," in cell and not has_decimal_commas:
            readings = f"{cell.replace(',', '.')} or {cell.replace(',', '')}"
            raise CellError(index, f"could be {readings}. Write one.")


def _parse_cell(cell: str, units_per_second: float) -> float:
    clock_time = _CLOCK_TIME.fullmatch(cell)
    if clock_time:
        hours, minutes, seconds = (float(part or 0) for part in clock_time.groups())
        return round(3600 * hours + 60 * minutes + seconds, TIME_DECIMALS)
    time_with_unit = _TIME_WITH_UNIT.fullmatch(cell)
    if time_with_unit:
        return float(time_with_unit[1]) / UNITS_PER_SECOND[time_with_unit[2].lower()]
    return float(cell) / units_per_second
