import json
import urllib.error
import urllib.request
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from urllib.parse import urlencode

import numpy as np
import pandas as pd
import pytest
import soundfile
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

import harness
from harness import HarnessError
from harness.review.precision import StratifiedSample
from harness.search.verdicts import Verdict, get_verdict_key, read_verdicts, update_verdicts
from tests import tiny

LABEL = "<b>=owl</b>"
ROW = {"filename": "site/0.wav", "onset": 0, "offset": 3, "event_label": LABEL, "verdict": "no"}


def send_request(url, body=None, **headers):
    request = urllib.request.Request(url, body and json.dumps(body).encode(), headers)
    try:
        return urllib.request.build_opener(urllib.request.ProxyHandler({})).open(
            request, timeout=30
        )
    except urllib.error.HTTPError as error:
        return error


def test_table_verdict_answers_only_its_own_detection(table_review):
    table_review.save_verdicts([ROW])
    reopened = harness.open_review("reviewed")
    assert list(reopened.list_candidates(LABEL)["onset"]) == [1, 2]
    reopened.save_verdicts([], remove=[ROW])
    assert list(reopened.list_candidates(LABEL)["onset"]) == [0, 1, 2]


def test_table_review_reads_birdnet_output(survey_events):
    Path("birdnet").mkdir()
    Path("birdnet/1.BirdNET.results.csv").write_text(
        "Start (s),End (s),Scientific name,Common name,Confidence\n"
        "3.0,6.0,Strix aluco,Tawny Owl,0.8\n"
    )
    review = harness.open_review("birdnet", audio="audio", out="reviewed")
    (row,) = review.list_candidates(*review.classes).itertuples()
    assert (row.filename, row.onset, row.offset, row.confidence) == ("site/1.wav", 3, 6, 0.8)


def test_save_verdicts_keeps_edits_and_extra_columns(table_review):
    path = Path("reviewed/verdicts.tsv")
    path.write_text(
        "Notes;Verdict;Filename;Event_label;Onset;Offset\nfaint;Y;site/1.wav;wren;1,5;2\n\n"
        "later;;site/2.wav;wren;4;5"
    )
    table_review.save_verdicts([ROW])
    assert pd.read_csv(path, sep="\t").fillna("").to_numpy().tolist() == [
        ["site/1.wav", 1.5, 2, "wren", "yes", "faint"],
        ["site/2.wav", 4, 5, "wren", "", "later"],
        ["site/0.wav", 0, 3, LABEL, "no", ""],
    ]


def test_save_verdicts_leaves_unreadable_table_unchanged(table_review):
    text = "filename\tonset\toffset\tevent_label\tverdict\nsite/0.wav\t1\t2\twren\tperhaps\n"
    Path("reviewed/verdicts.tsv").write_text(text)
    with pytest.raises(HarnessError, match=r"line 2.*perhaps"):
        table_review.save_verdicts([ROW])
    assert Path("reviewed/verdicts.tsv").read_text() == text


def test_save_verdicts_from_concurrent_reviews_loses_none(table_review):
    reviews = table_review, harness.open_review("reviewed")
    with ThreadPoolExecutor(4) as pool:
        rows = [{**ROW, "onset": index / 10} for index in range(24)]
        list(pool.map(lambda index: reviews[index % 2].save_verdicts([rows[index]]), range(24)))
    assert table_review.count_verdicts() == {(LABEL, "no"): 24}


names = st.text("ab =+-@'\",;\t\n<é鳥", min_size=1, max_size=5).filter(str.strip)
verdicts = st.builds(
    Verdict,
    filename=names.map("{}.wav".format),
    onset=st.integers(0, 3).map(lambda count: count / 8),
    offset=st.just(1.5),
    event_label=names,
    verdict=st.sampled_from(["yes", "no", "unsure"]),
    other_cells=st.just({}),
)


@given(st.lists(st.lists(verdicts, max_size=3), max_size=4))
def test_update_verdicts_keeps_last_verdict_of_each_key(tmp_path_factory, batches):
    path = tmp_path_factory.mktemp("verdicts") / "verdicts.tsv"
    for batch in batches:
        update_verdicts(path, batch)
    expected = {verdict.key: verdict.verdict for batch in batches for verdict in batch}
    assert {verdict.key: verdict.verdict for verdict in read_verdicts(path)} == expected


@pytest.mark.parametrize("slope", [1, 10, 40])
def test_precision_interval_holds_true_precision(slope):
    rng, covered = np.random.default_rng(slope), []
    for draw in range(20):
        confidences = 0.2 + 0.8 * rng.beta(1, 4, 600)
        is_correct = rng.random(600) < 1 / (1 + np.exp(slope * (0.6 - confidences)))
        onsets = np.arange(600.0)
        columns = {"filename": f"{draw}.wav", "onset": onsets, "offset": onsets + 1}
        table = pd.DataFrame({**columns, "event_label": "a", "confidence": confidences})
        sample = StratifiedSample(table)
        answers = {
            get_verdict_key(*table.iloc[row, :4]): "yes" if is_correct[row] else "no"
            for row in sample.list_next({}, 48)
        }
        for row in sample.estimate_precision(answers, hours=2).itertuples():
            selected = is_correct[confidences > row.threshold]
            assert row.detection_count == len(selected)
            assert row.false_alarms_per_hour == pytest.approx(
                len(selected) * (1 - row.precision) / 2
            )
            covered.append(row.precision_low - 1e-9 <= selected.mean() <= row.precision_high + 1e-9)
    assert np.mean(covered) >= 0.95


def test_checks_are_separate_from_training_verdicts(table_review):
    table_review.save_verdicts([{**ROW, "verdict": "yes"}])
    assert table_review.estimate_precision(LABEL)["precision"].isna().all()
    checks = table_review.list_checks(LABEL)
    table_review.save_verdicts(checks.assign(verdict=["no", "yes", "yes"]), check=True)
    (row,) = table_review.estimate_precision(LABEL).itertuples()
    assert (row.precision_low, row.precision, row.precision_high) == pytest.approx([2 / 3] * 3)
    assert table_review.count_verdicts() == {(LABEL, "yes"): 1}


def test_server_requires_token_local_host_and_listed_audio(table_review):
    tiny.write_audio(Path("private.wav"), tiny.synthesize_noise(1))
    url = harness.serve_review(table_review, browser=False, wait=False)
    origin = url.rsplit("/", 2)[0]
    assert origin.startswith("http://127.0.0.1:")
    assert send_request(url).status == send_request(url, Host="localhost:9000").status == 200
    assert send_request(url, Host="example.test").status == 400
    for path in "/", "/api/queue?count=1", "/wrong/api/queue?count=1":
        assert send_request(origin + path).status == 403
    for filename in "../private.wav", Path("private.wav").resolve():
        query = urlencode({"filename": filename, "start": 0, "end": 1})
        assert b"not one of the reviewed" in send_request(f"{url}api/audio?{query}").read()
    for change in {"verdict": "perhaps"}, {"onset": 99, "offset": 100}, {"filename": "private.wav"}:
        assert send_request(f"{url}api/verdicts", {"add": [{**ROW, **change}]}).status == 400
    assert not table_review.count_verdicts()


def test_server_zooms_and_slows_down_ultrasound(survey_events):
    tiny.write_audio(Path("bats/a.wav"), tiny.synthesize_tone(40_000, 0.5, 250_000), 250_000)
    Path("a.txt").write_text("0.1\t0.2\tbat\n")
    url = harness.serve_review(
        harness.open_review("a.txt", audio="bats", out="reviewed"), browser=False, wait=False
    )
    query = f"{url}api/%s?filename=a.wav&start=0&end=0.4"
    levels = np.array(Image.open(send_request(query % "spectrogram" + "&low=30000&high=70000")))
    assert levels.mean(axis=1).argmax() / len(levels) == pytest.approx(0.75, abs=0.01)
    Path("slow.wav").write_bytes(send_request(query % "audio" + "&slowdown=10").read())
    samples, rate = soundfile.read("slow.wav")
    assert len(samples) / rate == pytest.approx(4)
    assert np.abs(np.fft.rfft(samples)).argmax() / 4 == pytest.approx(4000, abs=1)
