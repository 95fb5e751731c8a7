"""Chooses the column that holds the class names, once for all tables of a source."""

from collections.abc import Sequence

from harness.errors import HarnessError, format_truncated_list
from harness.tables.label_tables import LabelTable
from harness.tables.names import get_spelling_key, has_audio_suffix
from harness.tables.parsing.delimited import UnknownFormatError
from harness.tables.parsing.numbers import is_number


class LabelColumnChooser:
    """Uses all tables of a source, so that an empty label column never yields to another column."""

    def __init__(self, label_tables: Sequence[LabelTable]) -> None:
        self._usual_names: dict[str, str] = {}
        """The columns with a usual name that have a label in any table, by spelling key."""
        self._other_names: dict[str, str] = {}
        """The same for the candidates in tables that have no column with a usual name."""
        for label_table in label_tables:
            usual_names = _list_filled(label_table, label_table.columns.find_all("label"))
            self._usual_names |= {get_spelling_key(name): name for name in usual_names}
            other_names = _list_other_candidates(label_table)
            self._other_names |= {get_spelling_key(name): name for name in other_names}

    def choose(self, label_table: LabelTable) -> int | None:
        """Return the index of the table's label column, or None if it has none."""
        table, columns = label_table.table, label_table.columns
        if label_table.class_columns or not table.rows:
            return None
        if "label" in columns.configured:
            return columns.get("label")
        usual = columns.find_all("label")
        if usual:
            filled = [i for i in usual if get_spelling_key(table.names[i]) in self._usual_names]
            filled = filled or usual[:1]
            best = [i for i in filled if columns.get_rank(i) == columns.get_rank(filled[0])]
            if len(best) == 1:
                return best[0]
            candidates = [table.names[index] for index in best]
        else:
            candidates = list((self._usual_names | self._other_names).values())
            if not _list_other_candidates(label_table):
                if label_table.is_raven and candidates:
                    return None
                raise UnknownFormatError(f"{table.path} has no column of labels.")
            if len(candidates) == 1:
                return table.find_columns(candidates[0])[0]
        raise HarnessError(
            f"{table.path}: the labels may be in any of the columns "
            f"{format_truncated_list(candidates)}. Name one as label_column in the data set file, "
            "or with --label-column."
        )


def _list_filled(label_table: LabelTable, indices: Sequence[int]) -> list[str]:
    table = label_table.table
    return [table.names[index] for index in indices if any(row[index] for row in table.rows)]


def _list_other_candidates(label_table: LabelTable) -> list[str]:
    """Return the columns that could hold labels in a table without a usual label column."""
    if label_table.columns.has("label") or label_table.class_columns:
        return []
    unassigned = [
        index
        for index in label_table.columns.list_unassigned()
        if not any(map(has_audio_suffix, label_table.table.get_cells(index)))
    ]
    text_columns = [
        index
        for index in unassigned
        if not all(map(is_number, filter(None, label_table.table.get_cells(index))))
    ]
    return _list_filled(label_table, text_columns or unassigned)
