"""Columns that say whether a row counts: a reviewer's verdicts, and flags or types of rows."""

import re
from collections.abc import Sequence

from harness.errors import HarnessError, format_truncated_list
from harness.tables.label_tables import LabelTable
from harness.tables.label_types import LabelOptions
from harness.tables.names import get_spelling_key
from harness.tables.parsing.delimited import Table

_VERDICTS = {
    **dict.fromkeys("yes y true t 1 1.0 correct valid accepted tp pos present".split(), "yes"),  # noqa: SIM905
    **dict.fromkeys("no n false f 0 0.0 incorrect wrong rejected fp neg absent".split(), "no"),  # noqa: SIM905
    **dict.fromkeys(("", "unsure", "u", "?", "maybe", "unknown", "unk", "na", "nan"), "unsure"),
}
_QUALIFIER_NAME = re.compile(
    r"(row|record|annotation|label)?(type|kind|status)|(is)?(verified|validated|checked|reviewed"
    r"|uncertain|ignored?|excluded?|deleted?|discard(ed)?|reject(ed)?|falsepositive|keep)\??"
)


def select_rows(table: Table, options: LabelOptions) -> Table:
    """Return the rows that have one of the values of `options.rows` in each of its columns."""
    for name, values in options.rows.items():
        indices, keys = table.find_columns(name), set(map(get_spelling_key, values))
        if not indices:
            raise HarnessError(f"{table.path} has no column '{name}', which `rows` names.")
        cells = enumerate(table.get_cells(indices[0]))
        table = table.select_rows([row for row, cell in cells if get_spelling_key(cell) in keys])
    return table


def parse_verdicts(table: Table, column: int, keys: Sequence[object]) -> list[str]:
    """Return `yes`, `no` or `unsure` for each row, or "" if a later row has the same key."""
    verdicts = [_VERDICTS.get(cell.casefold(), "") for cell in table.get_cells(column)]
    if "" in verdicts:
        row = verdicts.index("")
        raise table.make_error(
            row,
            f"the {table.names[column]} '{table.rows[row][column][:40]}' is not yes, no or unsure. "
            "If the column holds no verdicts, list it in `ignore_columns` (--ignore-column).",
        )
    last_rows = {key: row for row, key in enumerate(keys)}
    return [verdict if last_rows[keys[row]] == row else "" for row, verdict in enumerate(verdicts)]


def check_qualifiers(label_table: LabelTable, label_column: int | None) -> None:
    """Reject a column without a role whose name or values suggest that some rows do not count."""
    table = label_table.table
    used_columns = {label_column, *label_table.class_columns}
    for index in sorted(set(label_table.columns.list_unassigned()) - used_columns):
        values = set(map(str.casefold, table.get_cells(index)))
        verdicts = set(map(_VERDICTS.get, values))
        # A constant 0 or a lone letter is as likely a count or a code.
        is_constant_code = len(values) == 1 and len(min(values).removesuffix(".0")) == 1
        has_flags = "no" in verdicts and None not in verdicts and not is_constant_code
        name = table.names[index]
        if has_flags or (any(values) and _QUALIFIER_NAME.fullmatch(get_spelling_key(name))):
            raise HarnessError(
                f"{table.path}: the column '{name}' ({format_truncated_list(sorted(values))}) may "
                f"say which rows count. Pass --ignore-column '{name}', or in the data set file's "
                f"source set `columns: {{verdict: {name}}}`, `rows: {{{name}: [VALUES TO KEEP]}}` "
                f"or `ignore_columns: [{name}]`."
            )
