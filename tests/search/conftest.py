from functools import partial
from pathlib import Path

import pytest

import harness
from tests import tiny


@pytest.fixture
def survey_events(tmp_path, monkeypatch):
    """Write `examples` and `audio` in the working directory, and return the latter's events."""
    monkeypatch.chdir(tmp_path)
    events = {}
    for index in range(4):
        spans = [(2 + index, 3 + index, "low"), (9, 9.5, "high"), (14, 15.5, "low")]
        events[f"site/{index}.wav"] = spans
        tiny.write_audio(Path(f"audio/site/{index}.wav"), tiny.synthesize_clip(20, spans, index))
    for seed, label in enumerate(["low", "low", "high", "high"], 10):
        clip = tiny.synthesize_clip(0.8, [(0, 0.8, label)], seed)
        tiny.write_audio(Path(f"examples/{label}/{seed}.wav"), clip)
    return events


@pytest.fixture
def run_search(survey_events):
    plugin_path = Path(__file__).with_name("spectrum_encoder.py")
    options = {"out": "found", "encoder": "spectrum", "plugins": [plugin_path], "store": "store"}
    return partial(harness.search_examples, examples="examples", audio="audio", **options)


@pytest.fixture
def table_review(survey_events):
    """The review of a table with three overlapping detections, and a class name with markup."""
    rows = [f"site/0.wav\t{onset}\t{onset + 3}\t<b>=owl</b>\t0.{9 - onset}" for onset in range(3)]
    header = "filename\tonset\toffset\tevent_label\tconfidence"
    Path("events.tsv").write_text("\n".join([header, *rows]))
    return harness.open_review("events.tsv", audio="audio", out="reviewed")
