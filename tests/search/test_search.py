import shutil
from pathlib import Path

import pandas as pd
import pytest

import harness
from harness import HarnessError
from tests import tiny
from tests.doc_examples import read_code_blocks, run_examples

PLUGINS = [Path(__file__).with_name("spectrum_encoder.py")]
HEADER = "filename\tonset\toffset\tevent_label\tverdict\n"


def is_event(row, survey_events):
    return any(
        label == row.event_label and max(abs(onset - row.onset), abs(offset - row.offset)) <= 0.15
        for onset, offset, label in survey_events[row.filename]
    )


def list_spans(table):
    return [(row.filename, row.onset, row.offset, row.event_label) for row in table.itertuples()]


@pytest.mark.parametrize("is_marked", [False, True])
def test_search_lists_events_first_and_saves_detector(run_search, survey_events, is_marked):
    if is_marked:
        shutil.rmtree("examples")
        spans = [(1, 2, "low"), (21, 21.5, "high")]
        tiny.write_audio(Path("examples/a.wav"), tiny.synthesize_clip(25, spans, 20))
        Path("examples/a.txt").write_text("1\t2\tlow\n21\t21.5\thigh\n")
    candidates = run_search()
    saved = pd.read_csv("found/candidates.tsv", sep="\t")
    assert list(saved) == ["filename", "onset", "offset", "event_label", "confidence"]
    assert list_spans(saved) == list_spans(candidates)
    first_rows = saved.groupby("event_label").head(4)
    assert [is_event(row, survey_events) for row in first_rows.itertuples()] == [True] * 8
    detected = harness.load_model("found/model", plugins=PLUGINS)("audio/site/1.wav")
    detected = detected.nlargest(3, "confidence").assign(filename="site/1.wav")
    assert [is_event(row, survey_events) for row in detected.itertuples()] == [True] * 3


def test_search_repeat_embeds_only_new_recordings_and_keeps_threshold(run_search, monkeypatch):
    run_search()
    harness.open_review("found").save_threshold("low", 0.75)
    monkeypatch.setenv("WINDOW_LOG", "windows.log")
    Path("audio/site/0.wav").rename("audio/moved.wav")
    tiny.write_audio(Path("audio/new.wav"), tiny.synthesize_clip(6, [(1, 2, "high")], 30))
    assert {"new.wav", "moved.wav"} <= set(run_search()["filename"])
    assert Path("windows.log").read_text() == "."
    model = harness.load_model("found/model", plugins=PLUGINS)
    assert model.choose_operating_point().thresholds == {"high": 0.5, "low": 0.75}


def test_search_learns_from_verdicts_and_omits_reviewed_candidates(run_search):
    reviewed = run_search().query("event_label == 'low'").head(5)
    before = harness.load_model("found/model", plugins=PLUGINS).scores("audio/site/3.wav")
    reviewed.drop(columns="confidence").assign(verdict="No").to_csv(
        "found/verdicts.tsv", sep=";", index=False
    )
    candidates = run_search().query("event_label == 'low'")
    pairs = candidates.merge(reviewed, on="filename")
    centres = (pairs["onset_y"] + pairs["offset_y"]) / 2
    assert not centres.between(pairs["onset_x"], pairs["offset_x"]).any()
    after = harness.load_model("found/model", plugins=PLUGINS).scores("audio/site/3.wav")
    assert after.values[0][:, 1].max() < before.values[0][:, 1].max() - 0.2


def test_learn_adds_class_from_verdicts_in_any_spelling(run_search):
    run_search()
    review = harness.open_review("found")
    assert not review.learn()
    span = {"filename": "site/0.wav", "onset": 2, "offset": 3, "verdict": "yes"}
    review.save_verdicts([{**span, "event_label": "hum"}, {**span, "event_label": "LOW"}])
    assert review.learn()
    assert review.classes == ["high", "hum", "low"]
    assert review.count_verdicts() == {("hum", "yes"): 1, ("low", "yes"): 1}


def test_search_page_example_runs_and_its_verdicts_train(run_search, monkeypatch):
    monkeypatch.setitem(vars(harness), "search_examples", lambda *_, out: run_search(out=out))
    page = Path(__file__).parents[2] / "docs" / "search.md"
    review = run_examples(page)["review"]
    assert review.search.model.thresholds["high"] != 0.5
    for label in review.classes:
        review.save_verdicts(review.list_candidates(label, 30).assign(verdict="yes"))
    (source,) = read_code_blocks(page, "yaml")
    Path("verdicts.yaml").write_text(source.replace("recordings", "audio"))
    assert harness.check_dataset("verdicts.yaml").dataset.classes == ("high", "low")


def test_search_rejects_other_audio_under_reviewed_name(run_search):
    run_search()
    Path("found/verdicts.tsv").write_text(f"{HEADER}site/0.wav\t2\t3\tlow\tyes\n")
    tiny.write_audio(Path("audio/site/0.wav"), tiny.synthesize_noise(20, 40))
    with pytest.raises(HarnessError, match=r"other audio with the same name: site/0\.wav"):
        run_search()


def test_search_names_unreadable_file_after_searching_others(run_search):
    Path("audio/broken.wav").write_bytes(b"RIFF")
    with pytest.raises(HarnessError, match=r"broken\.wav"):
        run_search()
    assert pd.read_csv("found/candidates.tsv", sep="\t")["filename"].nunique() == 4


def test_search_keeps_foreign_model_directory(run_search):
    shutil.copytree(tiny.SAVED_MODEL, "found/model")
    with pytest.raises(HarnessError, match="not from a search"):
        run_search()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"encoder": "log_mel"}, "not a pretrained encoder"),
        ({"encoder": "spectrun"}, "Did you mean 'spectrum'"),
        ({"examples": "examples/low"}, "holds no label files"),
        ({"examples": "missing"}, "not a directory"),
    ],
)
def test_search_rejects_bad_input(run_search, options, message):
    with pytest.raises(HarnessError, match=message):
        run_search(**options)


def test_search_model_with_default_encoder_predicts_scores_and_exports(
    real_data, survey_events, run_cli
):
    pytest.importorskip("onnxruntime")
    for index in 1, 2, 3:
        Path(f"audio/site/{index}.wav").unlink()
    assert run_cli("search", "examples", "audio", "--out", "found")[0] is None
    first_rows = pd.read_csv("found/candidates.tsv", sep="\t").groupby("event_label").head(1)
    for row in first_rows.itertuples():
        spans = [span for span in survey_events[row.filename] if span[2] == row.event_label]
        assert any(onset < (row.onset + row.offset) / 2 < offset for onset, offset, _ in spans)
    Path("truth.txt").write_text(
        "filename\tonset\toffset\tevent_label\nsite/0.wav\t2\t3\tlow\nsite/0.wav\t9\t9.5\thigh\n"
    )
    assert run_cli("score", "found/model", "--truth", "truth.txt", "--audio", "audio")[0] is None
    assert run_cli("export", "found/model", "found.onnx")[0] is None
    saved, exported = (
        harness.load_model(path)("audio/site/0.wav") for path in ("found/model", "found.onnx")
    )
    assert len(saved) >= 2
    pd.testing.assert_frame_equal(saved, exported, atol=0.01)
