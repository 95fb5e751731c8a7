"""The public function of each command, called with plain Python values."""

import io
import json
from importlib.metadata import version

import pytest

import harness
from tests import tiny


@pytest.fixture
def recordings(tmp_path):
    for index in range(6):
        samples = tiny.synthesize_clip(2, [(0.5, 1.5, "low")], index)
        tiny.write_audio(tmp_path / "audio" / f"{index}.wav", samples)
        (tmp_path / "audio" / f"{index}.txt").write_text("0.5\t1.5\tlow\n")
    return str(tmp_path / "audio")


def test_predict_returns_events_that_score_and_compare_read(recordings, tmp_path, capsys):
    out, text = str(tmp_path / "events.tsv"), io.StringIO()
    events_by_name = harness.predict(tiny.SAVED_MODEL, recordings, out=out, classes=["low"])
    assert [event.event_label for event in events_by_name["0.wav"]] == ["low"]
    harness.predict(tiny.SAVED_MODEL, [recordings], out=text, classes=["low"])
    assert text.getvalue() == (tmp_path / "events.tsv").read_text()
    assert not any(harness.predict(tiny.SAVED_MODEL, recordings, threshold=1).values())

    (result,) = harness.score(truth=recordings, events=out, metrics=["tag_f1"], counts=True)
    assert result.scores["tag_f1"].value == 1
    assert result.counts["tag_f1"]["micro"]["true_positives"] == 6
    (comparison,) = harness.compare(out, out, truth=recordings, resamples=10)
    assert comparison.differences["event_f1"].change.interval == (0, 0)
    assert capsys.readouterr().out == ""


def test_score_returns_values_that_command_prints(run_cli):
    results = harness.score(tiny.FORMAT_1_DIRECTORY, threshold={"": 0.9, "low": 0.2})
    options = ["--threshold", "low=0.2", "--threshold", "0.9", "--json"]
    rows = json.loads(run_cli("score", tiny.FORMAT_1_DIRECTORY, *options)[1])["rows"]
    assert [(row["name"], row["event_f1"]) for row in rows] == [
        (result.name, result.scores["event_f1"].value) for result in results
    ]


def test_check_dataset_reads_file_of_init_dataset(recordings):
    path, _ = harness.init_dataset(recordings)
    result = harness.check_dataset(path)
    assert (list(result.dataset.classes), list(result.errors)) == (["low"], [])


def test_list_plugins_describes_options():
    assert "frames" in harness.list_plugins("decoders")["decoders"]["median_filter"]["options"]


def test_version_option_prints_package_version(run_cli):
    assert run_cli("--version") == (None, f"sed-harness {version('sed-harness')}\n")


@pytest.mark.parametrize("group", [[], ["data"]])
def test_help_truncates_no_description(run_cli, group):
    assert "..." not in run_cli(*group, "--help")[1].partition("Commands:")[2]
