"""Size limits of tables. Larger input is rejected before it can exhaust the memory."""

from harness.errors import HarnessError

MAX_BYTES = 2 * 2**30
MAX_WORKBOOK_BYTES = 2**29
MAX_ROWS = 10_000_000
MAX_SHEET_ROWS = 2**20
"""Excel's own limit. A reader steps through all rows before the last, even if they are empty."""
MAX_CELLS = 50_000_000
"""The most cells that a workbook may have, or that a table's short rows may omit."""
MAX_CLASSES = 10_000
MAX_PATH_DEPTH = 32
"""Path components beyond this many, counted from the end, are not compared."""
MAX_SECONDS = 1e8
"""About three years. Larger times are clock readings, not positions in a recording."""


def check_limit(source: object, count: int, limit: int, unit: str) -> None:
    if count > limit:
        raise HarnessError(f"{source} has {count:,} {unit}; the limit is {limit:,}.")
