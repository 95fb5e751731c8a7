import csv
import shutil
import subprocess
from copy import deepcopy

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from rich.cells import cell_len

from harness.report import latex, tables
from harness.report.comparison_plot import create_results_figure

FORMATTERS = [
    tables.format_terminal,
    tables.format_markdown,
    latex.format_latex,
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


def test_latex_marks_best_scores_and_published_columns(completed_run):
    results = deepcopy(completed_run)
    results["shown"] = ["event_f1", "event_error_rate"]
    results["lower_is_better"] = ["event_error_rate"]
    for row, values in zip(results["rows"], [(0.8, 0.6), (0.7, 0.4)], strict=True):
        row["per_seed"] = dict(zip(results["shown"], values, strict=True))
        row.update(row["per_seed"], intervals={})
    text = latex.format_latex(results)
    assert r"\textbf{0.800} & 0.600 & 0.500" in text
    assert r"0.700 & \textbf{0.400} & --" in text
    assert "Event F1, published on" in text
    assert r"\label{tab:tiny-test}" in text


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="pdflatex is not installed")
def test_latex_compiles_with_any_text(completed_run, tmp_path):
    results = deepcopy(completed_run)
    results["rows"][1]["name"] = "[a]_b & 5% \\x{ 鸟 βλ Łódź $^~#"
    results["note"] = " ".join(map(chr, [*range(0x500), *range(0x2010, 0x2130)]))
    body = latex.format_latex(results)
    document = rf"\documentclass{{article}}{latex.PREAMBLE}\begin{{document}}{body}\end{{document}}"
    (tmp_path / "paper.tex").write_text(document, "utf-8")
    command = ["pdflatex", "-interaction=nonstopmode", "-draftmode", "paper.tex"]
    process = subprocess.run(command, cwd=tmp_path, capture_output=True, errors="replace")
    assert process.returncode == 0, process.stdout


def test_results_figure_shows_scores_intervals_and_published_values(completed_run):
    axes = create_results_figure(completed_run).axes[0]
    teacher, pair = completed_run["rows"]
    points = [line.get_xydata()[0].tolist() for line in axes.lines]
    assert points == [[teacher["event_f1"], 0], [0.5, 0], [pair["event_f1"], 1]]
    assert axes.collections[1].get_segments()[0][:, 0].tolist() == pair["intervals"]["event_f1"]


def test_csv_escapes_formulas(completed_run):
    results = deepcopy(completed_run)
    results["rows"][0]["name"] = "=1+1"
    assert list(csv.reader(tables.format_csv(results).splitlines()))[1][0] == "'=1+1"
