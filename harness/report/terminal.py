"""Plain text for the terminal, in which names cannot act as control sequences."""

import sys
from collections.abc import Sequence

from rich.cells import cell_len


def escape_text(text: str) -> str:
    """Escape the characters that are unprintable, or that standard output cannot encode."""
    encoding = sys.stdout.encoding or "utf-8"
    text = text.encode(encoding, "backslashreplace").decode(encoding)
    return "".join(char if char.isprintable() else repr(char)[1:-1] for char in text)


def align_columns(rows: Sequence[Sequence[str]]) -> str:
    """Return `rows` as lines, with the first column aligned left and the others right."""
    cells = [[escape_text(cell) for cell in row] for row in rows]
    widths = [max(map(cell_len, column)) for column in zip(*cells, strict=True)]
    lines = []
    for row in cells:
        paddings = [" " * (width - cell_len(cell)) for cell, width in zip(row, widths, strict=True)]
        values = map(str.__add__, paddings[1:], row[1:])
        lines.append("  ".join([row[0] + paddings[0], *values]).rstrip())
    return "\n".join(lines)
