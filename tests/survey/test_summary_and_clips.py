"""`summarize` and `clips`, and the commands of docs/surveys.md on a generated survey."""

import io
import re
import shlex
import shutil
from collections import Counter
from datetime import UTC, datetime, timedelta
from pathlib import Path
from urllib.request import urlopen
from zoneinfo import ZoneInfo

import numpy as np
import pandas as pd
import pytest
import soundfile
from matplotlib.image import imread

import harness
from tests import tiny
from tests.doc_examples import read_code_blocks

HEADER = "filename\tonset\toffset\tevent_label\tconfidence\n"


@pytest.fixture(autouse=True)
def working_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def generate_survey(directory):
    """Write three sites' recordings of October and November, named in UTC.

    Each starts 2 s before an hour. Returns the event counts and the seconds, in Berlin's time.
    """
    rng, counts, seconds = np.random.default_rng(0), Counter(), Counter()
    # The 22nd and 23rd hours cross local midnight, and daylight saving time ends on day 26.
    hours = [(day, hour) for day in range(0, 61, 12) for hour in (4, 22, 23)]
    hours += [(26, 0), (26, 1), (26, 2)]
    for index, site in enumerate(["marsh", "ridge", "wood"]):
        for day, hour in hours[2 * index :]:
            start = datetime(2024, 10, 1, hour, tzinfo=UTC) + timedelta(day, seconds=-2)
            events = [(t, t + 0.9, rng.choice(["low", "high"])) for t in (0.5, 2.5, 4.3)]
            events = [event for event in events if rng.random() < 0.5]
            samples = tiny.synthesize_clip(6, events, rng.integers(2**31))
            tiny.write_audio(directory / site / f"{start:%Y%m%d_%H%M%S}.WAV", samples)
            for offset, *_, label in [*events, *((second, None) for second in range(6))]:
                time = (start + timedelta(seconds=offset)).astimezone(ZoneInfo("Europe/Berlin"))
                key = site, str(time.date()), time.hour
                counts.update([(*key, label)] if label else [])
                seconds.update([] if label else [key])
    return counts, seconds


def test_survey_tutorial_reproduces_generated_counts(run_cli):
    counts, seconds = generate_survey(Path("survey"))
    shutil.copytree(tiny.SAVED_MODEL, "MODEL")
    commands = read_code_blocks(Path(__file__).parents[2] / "docs/surveys.md", "sh")[0]
    for line in commands.replace("\\\n", "").splitlines():
        assert run_cli(*shlex.split(line)[1:])[0] is None, line
    expected = [
        [*key, label, counts[*key, label], seconds[key]]
        for key in sorted(seconds)
        for label in ("high", "low")
    ]
    assert pd.read_csv("summary.csv").to_numpy().tolist() == expected
    assert seconds["wood", "2024-10-27", 2] == 12  # the hour that occurs twice
    by_site = harness.summarize("events.csv", "survey", by=["site"], classes=["low"])
    assert by_site.recorded_seconds.tolist() == [6 * 21, 6 * 19, 6 * 17]

    clips = pd.read_csv("clips/clips.csv")
    assert clips.groupby("event_label").size().to_dict() == {"high": 20, "low": 20}
    for row in clips.itertuples():
        span = [round(time * tiny.SAMPLE_RATE) for time in (row.clip_start, row.clip_end)]
        source = soundfile.read(f"survey/{row.filename}")[0][slice(*span)]
        np.testing.assert_array_equal(soundfile.read(f"clips/{row.clip}")[0], source)

    urls = re.findall(r'by date and hour" src="([^"]+)', Path("summary.html").read_text("utf-8"))
    with urlopen(urls[0]) as image:
        pixels = imread(image, "png")
    is_recorded, is_silent = pixels[..., 3] > 0, (pixels == 1).all(axis=2)
    assert (len(urls), is_recorded.sum()) == (8, len({key[1:] for key in seconds}))
    assert 0 < is_silent.sum() < is_recorded.sum()


@pytest.fixture
def table():
    """Another program's table, which does not list the recording without events."""
    for name in "n/20240101_052959", "n/20240102_050000", "s/20240101_052959":
        samples = np.stack([tiny.synthesize_noise(2, seed, 22050) for seed in (0, 1)], axis=1)
        tiny.write_audio(Path(f"audio/{name}.flac"), samples, 22050, subtype="PCM_24")
    rows = ["n/20240101_052959.flac\t0.5\t1.5\t<b>/..\t0.9", "n/20240101_052959\t1.5\t2\tOwl\t0.6"]
    rows += ["s/20240101_052959.flac\t1.5\t1.9\towl\t0.7"] * 2
    Path("events.tsv").write_text(HEADER + "\n".join(rows))
    return "events.tsv"


def test_summarize_splits_hours_in_half_hour_zone(table):
    options = {"recorder_timezone": "UTC", "timezone": "Asia/Kolkata", "classes": ["Owl"]}
    summary = harness.summarize(table, "audio", by="hour, site", **options)
    assert summary.drop(columns="event_label").to_numpy().tolist() == [
        [10, "n", 0, 3],
        [10, "s", 0, 1],
        [11, "n", 1, 1],
        [11, "s", 0, 1],
    ]


def test_summarize_names_clock_and_escapes_page(table, run_cli, monkeypatch):
    monkeypatch.setattr("sys.stderr", notes := io.StringIO())
    command = ["summarize", table, "--audio", "audio/n", "audio/s", "--out", "s.json"]
    assert run_cli(*command)[0] is None
    assert "3 in an unstated time zone" in notes.getvalue()
    assert pd.read_json("s.json").event_count.sum() == 4
    assert "<b>" not in Path("s.html").read_text("utf-8")


def test_summarize_does_not_count_unprocessed_recordings(table):
    with Path(table).open("a") as file:
        file.write("\nn/20240102_050000.flac\n")
    tiny.write_audio(Path("audio/n/20240103_050000.wav"), tiny.synthesize_noise(1))
    assert set(harness.summarize(table, "audio", by="date").date) == {"2024-01-01", "2024-01-02"}


def test_summarize_rejects_missing_and_undated_recordings(table):
    with pytest.raises(harness.HarnessError, match="1 recording that --audio does not contain"):
        harness.summarize(table, "audio/n")
    tiny.write_audio(Path("audio/n/undated.wav"), tiny.synthesize_noise(1))
    with pytest.raises(harness.HarnessError, match="Give --time-pattern"):
        harness.summarize(table, "audio")
    assert harness.summarize(table, "audio", by="", out="s.csv").recorded_seconds[0] == 7


def test_verdicts_remove_rejected_detections_from_counts_and_clips(table):
    assert len(harness.extract_clips(table, "audio", out="clips")) == 4
    rows = ["s/20240101_052959.flac,1.500,1.900,OWL,No", "n/20240101_052959.flac,1.5,2,Owl,no"]
    rows += ["n/20240101_052959.flac,1.5,2,Owl,unsure"]
    Path("v.csv").write_text("\n".join(["filename,onset,offset,event_label,verdict", *rows]))
    summary = harness.summarize(table, "audio", by=[], verdicts="v.csv")
    assert summary.event_count.tolist() == [1, 1, 0]
    clips = harness.extract_clips(table, "audio", out="clips", verdicts="v.csv")
    assert set(Path("clips").rglob("*.wav")) == {Path("clips", name) for name in clips["clip"]}
    assert len(clips) == 2


def test_clips_have_unique_names_and_original_samples(table):
    clips = harness.extract_clips(table, "audio", out="clips", context=0.25)
    assert len({name.casefold() for name in clips["clip"]}) == 4
    assert len({path.name.casefold() for path in Path("clips").glob("*/")}) == 3
    samples, rate = soundfile.read(Path("clips", clips["clip"][0]))
    source = soundfile.read("audio/n/20240101_052959.flac")[0]
    np.testing.assert_array_equal(samples, source[round(0.25 * rate) : round(1.75 * rate)])
    assert clips.clip_end.tolist() == [1.75, 2, 2, 2]
    assert len(harness.extract_clips(table, "audio", out="sample", sample=1)) == 3
    with pytest.raises(harness.HarnessError, match="would count as recordings"):
        harness.extract_clips(table, "audio", out="audio/clips")
