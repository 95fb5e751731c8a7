import csv
from copy import deepcopy

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from rich.cells import cell_len

from harness.report import tables

FORMATTERS = [
    tables.format_terminal,
    tables.format_markdown,
    tables.format_latex,
    tables.format_csv,
]


@pytest.mark.parametrize("format_results", FORMATTERS)
def test_table_states_criterion_caveats_and_note(completed_run, format_results):
    results = {**completed_run, "note": "Students need more steps.", "caveats": ["No Owl here."]}
    text = " ".join(format_results(results).split())
    for expected in (
        "macro-averaged",
        "200 ms collar",
        "Students need more steps.",
        "No Owl here.",
    ):
        assert expected in text


@settings(max_examples=20)
@given(
    name=st.text("ab 鸟\x1b[", min_size=1, max_size=120),
    metric_count=st.integers(1, 12),
    descriptor_count=st.integers(0, 6),
    has_seeds=st.booleans(),
)
def test_terminal_table_fits_and_keeps_every_score(
    completed_run, name, metric_count, descriptor_count, has_seeds
):
    results = deepcopy(completed_run)
    row = results["rows"][0]
    values = {f"metric_{index}": 0.101 + index / 100 for index in range(metric_count)}
    row.update(
        values, name=name, per_seed=values, spread=dict.fromkeys(values if has_seeds else (), 0)
    )
    row["intervals"] = {key: [value - 0.1, value + 0.5] for key, value in values.items()}
    row["columns"] = {f"Description {index}": True for index in range(descriptor_count)}
    text = tables.format_terminal({**results, "rows": [row]})
    assert max(map(cell_len, text.splitlines())) <= 100
    assert "\x1b" not in text
    for value in values.values():
        assert f"{value:.3f}{' ± 0.000' * has_seeds}" in text
        assert f"{value - 0.1:.3f}–{value + 0.5:.3f}" in text
    assert ("table.md" in text) == ("0.500" not in text)


def test_csv_escapes_formulas(completed_run):
    results = deepcopy(completed_run)
    results["rows"][0]["name"] = "=1+1"
    assert list(csv.reader(tables.format_csv(results).splitlines()))[1][0] == "'=1+1"
