import csv
import re
from collections import Counter
from html.parser import HTMLParser
from pathlib import Path

import pytest

from tests import tiny

NAME = r"=1+1 <script>x</script> [red]|$\input{a}_$ ../.."
LABEL = r"<i>$\bad$ [/b]"


class Page(HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.tags, self.sources, self.text = [], [], ""
        self.feed(path.read_text("utf-8"))

    def handle_starttag(self, tag, attributes):
        self.tags.append(tag)
        self.sources += [value for key, value in attributes if key in ("src", "href")]

    def handle_data(self, data):
        self.text += data


def test_report_is_self_contained(completed_run):
    page = Page(Path(completed_run["out"]) / "report.html")
    assert all(source.startswith("data:") for source in page.sources)
    assert page.tags.count("audio") >= 2
    assert page.tags.count("img") == 8 + page.tags.count("audio")
    for text in (
        f"{completed_run['rows'][1]['psds1']:.3f}",
        completed_run["data"]["fingerprint"],
        "top_k",
    ):
        assert text in page.text


def test_verdict_tables_agree_with_results(completed_run):
    for row in completed_run["rows"]:
        stem = Path(completed_run["out"], "errors", Path(row["scored"][0]).stem)
        lines = Path(f"{stem}.detections.tsv").read_text().splitlines()
        verdicts = Counter(line["verdict"] for line in csv.DictReader(lines, delimiter="\t"))
        counts = row["counts"]["event_f1"]
        assert counts["macro"]["f1"] == pytest.approx(row["event_f1"])
        for verdict in ("true_positive", "false_positive", "false_negative"):
            assert verdicts[verdict] == counts["micro"][f"{verdict}s"]
    assert list(row["counts"]) == ["event_f1", "segment_f1", "intersection_f1", "tag_f1"]
    assert len(list(stem.glob("*.detections.selections.txt"))) == tiny.CLIPS["test"]


def test_table_separates_published_scores(completed_run):
    lines = (Path(completed_run["out"]) / "table.md").read_text("utf-8").splitlines()
    header, _, teacher, pair = (re.split(r" *\| *", line)[1:-1] for line in lines if "|" in line)
    assert (header[1], teacher[1], pair[1]) == ("Ensemble", "–", "✓")
    assert (header[-1], teacher[-1], pair[-1]) == (
        "Event F1, published on other data",
        "0.500",
        "–",
    )
    assert teacher[2].startswith(f"{completed_run['rows'][0]['event_f1']:.3f} (")


def test_report_escapes_user_strings(dataset_copy, tmp_path, monkeypatch):
    for table in dataset_copy.glob("*.tsv"):
        table.write_text(table.read_text().replace("low", LABEL))
    row = {"name": NAME, "stage": NAME, "columns": {NAME: NAME}}
    recipe = tiny.write_recipe(tmp_path, {NAME: tiny.SUPERVISED}, table=[row], description=NAME)
    options = [
        "--data",
        dataset_copy,
        "--scale",
        "demo",
        "--max-steps",
        30,
        "--out",
        tmp_path / "out",
    ]
    completed_process = tiny.run_cli_subprocess("run", recipe, *options, env={"FORCE_COLOR": "1"})
    assert completed_process.returncode == 0, completed_process.stderr
    assert f"train {NAME}" in completed_process.stderr

    out = tmp_path / "out"
    page = Page(out / "report.html")
    assert not {"script", "i"} & set(page.tags)
    assert NAME in page.text
    assert LABEL in page.text
    header, cells = csv.reader((out / "table.csv").read_text().splitlines())
    assert header[1] == cells[0] == cells[1] == f"'{NAME}"
    assert r"\$\textbackslash{}input\{a\}\_\$" in (out / "table.tex").read_text()
    assert r"\<script\>x\</script\> \[red\]\|" in (out / "table.md").read_text()
    assert [path.name for path in (out / "models").iterdir()] == [
        "1-1-1-script-x-script-red-input-a"
    ]
