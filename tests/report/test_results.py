"""results.json and its caveats, from the cached jobs of the tiny recipe."""

import json
from dataclasses import replace

import pytest

from harness.contracts import Override
from harness.experiment.output_directory import OutputDirectory
from harness.experiment.plan import Plan, RunOptions, make_plan
from harness.experiment.publishing import publish_results
from harness.experiment.results import collect_results, list_caveats
from harness.experiment.store import Store
from harness.scoring import evaluate, load_scored
from tests import tiny


@pytest.fixture(scope="module")
def plan(completed_run, data, tmp_path_factory):
    recipe = tiny.write_recipe(tmp_path_factory.mktemp("recipe"))
    return make_plan(RunOptions(recipe, data, "demo", device="cpu"), Store.open())


@pytest.mark.parametrize(
    ("kind", "name", "expected"),
    [
        ("features", "log_mel", [True, True]),
        ("models", "crnn", [True, True]),
        ("trainers", "mean_teacher", [True, True]),
        ("optimisers", "adam", [True, True]),
        ("decoders", "median_filter", [True, True]),
        ("losses", "interpolated_bce", [False, True]),
        ("augmentations", "spec_augment", [False, True]),
        ("ensemblers", "top_k", [False, True]),
        ("augmentations", "reverb", [False, False]),
    ],
)
def test_external_data_counts_on_any_plugin_kind(plan, monkeypatch, kind, name, expected):
    factory = plan.jobs[0].registry.get_factory(kind, name)
    monkeypatch.setattr(factory, "external_data", True, raising=False)
    assert [row["external_data"] for row in collect_results(plan).content["rows"]] == expected


def test_results_record_versions_of_cached_jobs(plan, completed_run, monkeypatch):
    monkeypatch.setattr(Store, "get_versions", lambda self, key: {"numpy": "0.1"})
    content = collect_results(plan).content
    assert content["rows"][0]["versions"] == [
        {"model": {"numpy": "0.1"}, "score": {"numpy": "0.1"}}
    ]
    assert content["versions"]["numpy"] == f"0.1, {completed_run['versions']['numpy']}"


def test_caveats_name_classes_in_no_average(plan, monkeypatch):
    monkeypatch.setattr(Plan, "data", replace(plan.data, classes=(*plan.data.classes, "Owl")))
    caveats = " ".join(list_caveats(plan))
    assert "not in its averages: Owl." in caveats


def test_confidential_output_has_no_audio_or_names(plan, completed_run, monkeypatch, tmp_path):
    monkeypatch.setattr(Plan, "data", replace(plan.data, notes=["test_00001.wav is silent."]))
    plan = replace(plan, choices=[Override("features.hop", 128, "Events are short.")])
    results = publish_results(plan, OutputDirectory(tmp_path, {}), confidential=True)
    for path in filter(lambda path: path.is_file(), tmp_path.rglob("*")):
        content = path.name.encode() + path.read_bytes()
        assert not [text for text in (b"test_000", b"data:audio") if text in content]
    assert results["rows"] == completed_run["rows"]
    row = results["rows"][0]
    score = evaluate(*load_scored(tmp_path / row["scored"][0]), resamples=50)["event_f1"]
    assert score.interval == pytest.approx(row["intervals"]["event_f1"])

    page = (tmp_path / "report.html").read_text("utf-8")
    assert all(
        text in page for text in ("Confusion matrix", "features.hop=128", "Events are short.")
    )
    assert json.loads((tmp_path / "results.json").read_bytes())["configuration"] == [
        {"key": "features.hop", "value": 128, "reason": "Events are short."}
    ]
