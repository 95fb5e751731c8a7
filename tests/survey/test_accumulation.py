"""Results belong to recordings: repeating `predict` adds to its output and loses nothing."""

import csv
import os
import shutil
import signal
import subprocess
import tempfile
import time
from collections import defaultdict
from contextlib import suppress
from functools import cache
from itertools import count
from pathlib import Path

import numpy as np
import openpyxl
import pytest
import soundfile
from hypothesis import given, settings
from hypothesis import strategies as st

import harness
from harness.commands import predict as predict_module
from harness.experiment.locks import create_lock
from harness.survey import processing
from harness.tables import read_detections
from tests import tiny

load_cached_model = cache(harness.load_model)


@pytest.fixture(autouse=True)
def processed_names(tmp_path, monkeypatch):
    """Work in `tmp_path`, and list the names of the recordings that are processed."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(predict_module, "load_model", load_cached_model)
    names, append_record = [], processing.append_record

    def record_name(path, record):
        names.append(record["name"])
        append_record(path, record)

    monkeypatch.setattr(processing, "append_record", record_name)
    return names


def write_recording(path, seed, seconds=2):
    events = [[(0.3, 1.2, "low")], [(0.5, 1.5, "high")], []][seed % 3]
    events += [(2.5, 3.5, "low")] * (seconds > 3)
    return tiny.write_audio(Path(path), tiny.synthesize_clip(seconds, events, seed))


def predict(audio="card", out="events.tsv", **options):
    return harness.predict(tiny.SAVED_MODEL, audio, out=out, **options)


def read_labels(path="events.tsv"):
    events = read_detections(path).events.by_clip()
    return {name: [label for *_, label in rows] for name, rows in events.items()}


def test_predict_processes_only_new_and_changed_recordings(processed_names):
    for seed, name in enumerate("abc"):
        write_recording(f"card/{name}.wav", seed)
    predict()
    Path("card/a.wav").unlink()
    write_recording("card/b.wav", 3)
    os.utime("card/c.wav", (0, 0))
    write_recording("card/d.wav", 4)
    assert list(predict()) == ["b.wav", "c.wav", "d.wav"]
    assert processed_names[3:] == ["b.wav", "d.wav"]
    expected = {"a.wav": ["low"], "b.wav": ["low"], "c.wav": [], "d.wav": ["high"]}
    assert read_labels() == {**expected, "b~1.wav": ["high"]}


@pytest.mark.parametrize("subtype", ["PCM_24", "FLOAT"])
def test_predict_counts_resaved_recording_once(subtype):
    path = write_recording("card/a.wav", 1)
    predict()
    soundfile.write(path, *soundfile.read(path), subtype)
    predict()
    assert read_labels() == {"a.wav": ["high"]}


def test_predict_keeps_rows_of_other_audio_with_same_start():
    for seed, label in enumerate(["low", "high"]):
        samples = tiny.synthesize_clip(2, [(0.3, 1.2, label)], seed)
        tiny.write_audio(Path("card/a.wav"), np.append(tiny.synthesize_clip(2, []), samples))
        predict()
    assert read_labels() == {"a.wav": ["high"], "a~1.wav": ["low"]}


def test_predict_replaces_rows_of_grown_recording():
    for seconds in 2, 4:
        write_recording("card/a.wav", 1, seconds)
        predict()
    assert read_labels() == {"a.wav": ["high", "low"]}


@pytest.mark.parametrize("is_edited", [False, True])
def test_predict_keeps_rows_of_earlier_card_with_same_names(processed_names, is_edited):
    for seed in 0, 1, 0:
        write_recording("card/a.wav", seed)
        predict(scores="scores")
        if is_edited:
            Path("events.tsv").write_text(Path("events.tsv").read_text().replace("low", "owl"))
    assert read_labels() == {"a.wav": ["owl" if is_edited else "low"], "a~2.wav": ["high"]}
    assert sorted(path.name for path in Path("scores").glob("a*")) == ["a.tsv", "a~2.tsv"]
    assert len(processed_names) == 2
    summary = harness.summarize("events.tsv", "card", by="site")
    assert (summary.event_count.sum(), set(summary.recorded_seconds)) == (2, {4})
    assert harness.extract_clips("events.tsv", "card", out="clips").filename.tolist() == ["a.wav"]
    write_recording("card/a.wav", 4)
    with pytest.raises(harness.HarnessError, match="is not the audio"):
        harness.extract_clips("events.tsv", "card", out="clips")


def test_predict_follows_recordings_through_other_arguments(processed_names):
    write_recording("survey/north/a.wav", 0)
    write_recording("survey/south/a.wav", 1)
    predict("survey/north")
    with pytest.raises(harness.HarnessError, match="would share the name"):
        predict("survey/south")
    predict(["survey/north", "survey/south"])
    predict("survey/south")
    shutil.move("survey", "archive")
    predict("archive")
    assert read_labels() == {"north/a.wav": ["low"], "south/a.wav": ["high"]}
    assert len(processed_names) == 2


@pytest.mark.parametrize("overwrite", [False, True])
def test_predict_drops_other_rows_after_deletion_or_overwrite(overwrite):
    predict(write_recording("a.wav", 0))
    if not overwrite:
        Path("events.tsv").unlink()
    predict(write_recording("b.wav", 1), overwrite=overwrite)
    assert read_labels() == {"b.wav": ["high"]}


def test_predict_keeps_deleted_rows_and_added_columns():
    write_recording("card/a.wav", 0)
    predict(out="events.csv")
    earlier = Path("events.csv").read_text()
    write_recording("card/b.wav", 1)
    predict(out="events.csv")
    header, row = earlier.splitlines()
    for seed, text in enumerate([earlier, f"\ufeff{header},note\r\n{row},wind\r\n"]):
        Path("events.csv").write_text(text, "utf-8")
        write_recording(f"card/c{seed}.wav", 3 + seed)
        predict(out="events.csv")
        assert list(read_labels("events.csv")) == ["a.wav", f"c{seed}.wav"]
    assert f"{row},wind\n" in Path("events.csv").read_text("utf-8")


def test_predict_writes_beside_edited_workbook():
    write_recording("card/a.wav", 0)
    predict(out="events.xlsx")
    workbook = openpyxl.load_workbook("events.xlsx")
    workbook.active["D2"] = "owl"
    workbook.save("events.xlsx")
    write_recording("card/b.wav", 1)
    predict(out="events.xlsx")
    assert read_labels("events.xlsx") == {"a.wav": ["owl"]}
    assert read_labels("events.new.xlsx") == {"a.wav": ["low"], "b.wav": ["high"]}
    assert set(harness.summarize("events.xlsx", "card", by="site").recorded_seconds) == {2}


def test_predict_rejects_concurrent_command():
    predict(write_recording("card/a.wav", 0))
    with (
        create_lock(Path(".events.tsv.journal/lock")),
        pytest.raises(harness.HarnessError, match="Another command"),
    ):
        predict()


def test_predict_resumes_after_sigkill(processed_names):
    samples = tiny.synthesize_clip(300, [(0.3, 1.2, "low")])
    for index in range(8):
        tiny.write_audio(Path(f"card/{index}.wav"), samples)
    process = subprocess.Popen(
        tiny.build_command("predict", tiny.SAVED_MODEL, "card", "--out", "events.tsv")
    )
    while not any(b"}}" in log.read_bytes() for log in Path().glob(".*.journal/*.jsonl")):
        assert process.poll() is None
        time.sleep(0.01)
    process.kill()
    assert process.wait() == -signal.SIGKILL
    predict()
    assert 0 < len(processed_names) < 8
    assert read_labels() == {f"{index}.wav": ["low"] for index in range(8)}


def read_rows(out):
    """Return the rows of a table or of a directory of Raven tables, by recording's stem."""
    rows = defaultdict(list)
    for path in [out] if out.is_file() else out.glob("*.txt"):
        with path.open(newline="") as stream:
            records = list(csv.DictReader(stream, delimiter="\t"))
        if path != out:
            rows[path.name.split(".")[0]] = []
        for record in records:
            stem = record["filename"] if path == out else path.name
            values = [value for value in record.values() if ".wav" not in value]
            rows[stem.split(".")[0]].append(" ".join(values))
    return dict(rows)


@cache
def predict_clean_rows(name, seed, seconds, output_format):
    with tempfile.TemporaryDirectory() as directory:
        path, out = Path(directory, f"{name}.wav"), Path(directory, "out")
        predict(write_recording(path, seed, seconds), out, output_format=output_format)
        return read_rows(out)[name]


def predict_until_interrupted(operation_count, *arguments, **options):
    """Interrupt `predict` just before or after one of the operations that change the disk."""
    steps = count()

    def interrupt_around(function):
        def call(*call_arguments, **keywords):
            if next(steps) == operation_count:
                raise KeyboardInterrupt
            result = function(*call_arguments, **keywords)
            if next(steps) == operation_count:
                raise KeyboardInterrupt
            return result

        return call

    with pytest.MonkeyPatch.context() as patch, suppress(KeyboardInterrupt):
        patch.setattr(Path, "replace", interrupt_around(Path.replace))
        patch.setattr(processing, "append_record", interrupt_around(processing.append_record))
        predict(*arguments, **options)


ACTIONS = st.sampled_from(
    ["write", "write", "grow", "remove", "edit", "edit", "run", "kill", "kill"]
)
STEPS = st.lists(st.tuples(ACTIONS, st.sampled_from("abc"), st.integers(0, 15)), min_size=8)


@pytest.mark.parametrize("output_format", ["table", "raven"])
@settings(max_examples=40)
@given(STEPS)
def test_predict_loses_no_row_and_no_edit(output_format, steps):
    with tempfile.TemporaryDirectory() as directory:
        card, out = Path(directory, "card"), Path(directory, "out")
        present, seeds = {"z": (0, 2)}, count(1)
        write_recording(card / "z.wav", 0)
        predict(card, out, output_format=output_format)
        # A recording is a name and a seed. Its duration changes when it grows.
        possible_durations = defaultdict(set, {("z", 0): {2}})
        required_recordings, edits = {("z", 0)}, []
        for action, name, number in [*steps[:25], ("run", "", 0)]:
            path = card / f"{name}.wav"
            if action == "write" or (action == "grow" and name in present):
                present[name] = (next(seeds), 2) if action == "write" else (present[name][0], 4)
                write_recording(path, *present[name])
            elif action == "remove" and present.pop(name, None):
                path.unlink()
            elif action == "edit" and read_rows(out).get(name):
                table = out if out.is_file() else next(out.glob(f"{name}.*"))
                lines = table.read_text().splitlines(keepends=True)
                for index, line in enumerate(lines):
                    if index and (table != out or line.startswith(f"{name}.")):
                        lines[index] = line.replace("\tlow", "\towl").replace("\thigh", "\tbat")
                if "".join(lines) != table.read_text():
                    table.write_text("".join(lines))
                    edits.append((name, read_rows(out)[name]))
            elif action == "kill":
                predict_until_interrupted(number, card, out, output_format=output_format)
                for key, (seed, seconds) in present.items():
                    possible_durations[key, seed].add(seconds)
            elif action == "run":
                predict(card, out, output_format=output_format)
                for key, (seed, seconds) in present.items():
                    if key not in dict(edits):  # edited rows outlast the growth of a recording
                        possible_durations[key, seed].clear()
                    possible_durations[key, seed].add(seconds)
                    required_recordings.add((key, seed))
                actual = [(stem[0], rows) for stem, rows in read_rows(out).items()]
                assert all(edit in actual for edit in edits)
                unmatched = [
                    (key, [row.replace("owl", "low").replace("bat", "high") for row in rows])
                    for key, rows in actual
                ]
                for key, seed in sorted(
                    possible_durations, key=lambda r: r not in required_recordings
                ):
                    durations = possible_durations[key, seed]
                    clean = [
                        (key, predict_clean_rows(key, seed, d, output_format)) for d in durations
                    ]
                    matches = [rows for rows in clean if rows in unmatched]
                    assert matches or (key, seed) not in required_recordings
                    if matches:
                        unmatched.remove(max(matches))
                assert not unmatched


@pytest.mark.parametrize("operation_count", range(4, 16))
@pytest.mark.parametrize("actions", ["write edit kill write", "write kill edit write"])
def test_predict_survives_kill_between_table_and_journal(actions, operation_count):
    steps = [(action, "a", operation_count) for action in f"write run {actions}".split()]
    test_predict_loses_no_row_and_no_edit.hypothesis.inner_test("table", steps)
