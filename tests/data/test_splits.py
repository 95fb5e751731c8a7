"""Held-out splits: shares of the hours, whole sites, and long recordings split by time."""

from collections import Counter
from itertools import combinations
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from harness import HarnessError
from harness.audio import AudioFile
from harness.data.dataset import Recording, Split
from harness.data.sources.loading import load_dataset
from harness.data.splits.holdout import get_fold_groups, select_holdout_groups
from harness.data.splits.splitting import partition_split
from harness.tables import Event
from tests.tiny import synthesize_noise, write_audio, write_yaml

LOW_SAMPLE_RATE = 200


EVENTS = (Event(1, 2, "a"),)


def make_recording(index, duration=10.0, events=EVENTS, **fields):
    name = f"{index}.wav"
    audio = AudioFile(Path(name), duration)
    return Recording(name, audio, f"hash{index}", events=events, **fields)


def write_annotated(directory, name, seconds, events, seed=0):
    samples = synthesize_noise(seconds, seed, LOW_SAMPLE_RATE)
    write_audio(directory / f"{name}.wav", samples, LOW_SAMPLE_RATE)
    rows = [f"{onset:g}\t{offset:g}\t{label}\n" for onset, offset, label in events]
    (directory / f"{name}.txt").write_text("".join(rows))


def list_alternating_events(seconds):
    return [(time + 0.2, time + 0.8, ["low", "high"][time % 2]) for time in range(seconds)]


def load_annotated(directory, **keys):
    write_yaml(directory / "dataset.yaml", {"strong": {"audio": ".", "labels": "."}, **keys})
    return load_dataset(directory)[0]


def get_shares(dataset):
    seconds = {split.name: sum(split.durations) for split in dataset.splits}
    return {name: value / sum(seconds.values()) for name, value in seconds.items()}


def test_folds_and_weak_holdout_match_release_0_1():
    events = [(Event(1, 2, "abc"[index % 3]),) for index in range(45)]
    split = Split("weak", tuple(make_recording(i, 9.3, e) for i, e in enumerate(events)))
    assert get_fold_groups(split, 1, 15) == {"hash1", "hash3", "hash42"}
    assert select_holdout_groups(split, 0.1, "weak") == {"hash17", "hash18", "hash24", "hash40"}


@given(st.integers(2, 80), st.sampled_from([0.05, 0.1, 0.15, 0.5, 0.99]), st.floats(0.1, 600))
def test_holdout_of_equal_durations_is_the_rounded_count(count, share, duration):
    split = Split("weak", tuple(make_recording(index, duration) for index in range(count)))
    expected_count = min(count - 1, max(1, round(share * count)))
    assert len(select_holdout_groups(split, share, "weak")) == expected_count


@given(st.lists(st.sampled_from([5.0, 10.0, 60.0, 600.0, 3600.0]), min_size=1, max_size=40))
def test_partition_holds_out_the_share_of_the_hours(durations):
    durations = [*durations, 300.0]
    recordings = [
        make_recording(
            index, seconds, tuple(Event(t + 1, t + 2, "a") for t in range(0, int(seconds), 5))
        )
        for index, seconds in enumerate(durations)
    ]
    _, held_out = partition_split(Split("strong", tuple(recordings)), 0.2, 0, {})
    held_out_seconds = sum(recording.audio.duration for recording in held_out)
    assert 0.1 <= held_out_seconds / sum(durations) <= 0.3


@given(st.integers(60, 2000), st.integers(0, 100))
def test_partition_by_time_leaves_a_gap_and_keeps_held_out_events_whole(seconds, seed):
    events = tuple(
        Event(time + 0.5, time + 2.5, "ab"[time % 2]) for time in range(0, seconds - 3, 3)
    )
    split = Split("strong", (make_recording(0, seconds, events),))
    assignments = {}
    training, held_out = partition_split(split, 0.2, seed, assignments)
    gap_seconds = assignments["hash0"].gap_seconds
    assert gap_seconds >= 2
    for first, second in ((a.audio, b.audio) for a in training for b in held_out):
        first, second = sorted((first, second), key=lambda audio: audio.start)
        assert second.start - (first.start + first.duration) > gap_seconds - 1e-6
    restored = {
        Event(round(r.audio.start + onset, 3), round(r.audio.start + offset, 3), label)
        for r in held_out
        for onset, offset, label in r.events
    }
    assert restored
    assert restored <= set(events)
    assert max(Counter(r.group for r in (*training, *held_out)).values()) == 1


def test_partition_never_cuts_a_site_or_a_tagged_recording():
    for fields in ({"site": "marsh"}, {"events": None, "tags": ("a",)}):
        split = Split("strong", (make_recording(0, 3600, **fields),))
        assert partition_split(split, 0.2, 0, {})[1] == []


def test_partition_keeps_recordings_whole_if_they_meet_the_share():
    split = Split("strong", tuple(make_recording(index, 3600) for index in range(6)))
    assert [r.audio.duration for r in partition_split(split, 0.2, 0, {})[1]] == [3600]


def test_crop_names_and_shifts_by_file_times():
    events = (Event(1, 12, "a"), Event(15, 15, "b"), Event(19, 30, "a"))
    span = make_recording(0, 60, events, unknown=(Event(16, 17, ""),)).crop(10, 40).crop(5, 10)
    assert (span.name, span.audio.start, span.audio.duration) == ("0.wav@15-20", 15, 5)
    assert (span.events, span.unknown) == ((Event(0, 0, "b"), Event(4, 5, "a")), (Event(1, 2, ""),))


@pytest.mark.parametrize(("recording_count", "seconds"), [(1, 300), (2, 100), (3, 60)])
def test_few_long_recordings_are_split_by_time(tmp_path, recording_count, seconds):
    for index in range(recording_count):
        write_annotated(tmp_path, f"a{index}", seconds, list_alternating_events(seconds), index)
    dataset = load_annotated(tmp_path)
    shares = get_shares(dataset)
    assert 0.15 < shares["test"] < 0.3
    assert 0.05 < shares["select"] < 0.2
    assert all(split.classes == {"low", "high"} for split in dataset.splits)
    assert len(set(dataset.tests["test"].get_ground_truth(dataset.classes).groups.values())) > 1
    for first, second in combinations([r.audio for split in dataset.splits for r in split], 2):
        if first.path == second.path:
            end = min(first.start + first.duration, second.start + second.duration)
            assert max(first.start, second.start) - end > 1.99


def test_explicit_spans_of_one_recording_are_a_leak_only_if_they_overlap(tmp_path):
    write_annotated(tmp_path, "a", 300, list_alternating_events(300))
    spans = {"strong": "0,200", "select": "200,250", "test": "250,300"}
    sources = {
        name: {"audio": ".", "labels": ".", "annotated_spans": f"{name}.csv"} for name in spans
    }
    for name, span in spans.items():
        (tmp_path / f"{name}.csv").write_text(f"filename,onset,offset\na.wav,{span}\n")
    dataset = load_annotated(tmp_path, **sources)
    assert [split.durations for split in dataset.splits] == [[200], [50], [50]]
    (tmp_path / "test.csv").write_text("filename,onset,offset\na.wav,249,300\n")
    with pytest.raises(HarnessError, match=r"a\.wav in test is the same audio as .* in select"):
        load_dataset(tmp_path)


def test_shares_are_of_the_hours_with_long_and_short_recordings(tmp_path):
    for index in range(10):
        events = [
            Event(1, 2, "Wren"),
            *[Event(3, 4, "Owl")] * (index < 2),
            *[Event(5, 6, "Rail")] * (index == 5),
        ]
        write_annotated(tmp_path, f"r{index}", 600 if index < 2 else 10, events, index)
    dataset = load_annotated(tmp_path)
    assert dataset.classes == ("Owl", "Rail", "Wren")
    assert get_shares(dataset)["test"] == pytest.approx(0.2, abs=0.04)
    assert get_shares(dataset)["select"] == pytest.approx(0.12, abs=0.04)
    assert "test: no labels, so not in its averages: Rail." in dataset.notes


def test_every_class_is_on_both_sides_where_it_can_be(tmp_path):
    for label in range(10):
        for take in range(2 if label < 5 else 3):
            write_audio(tmp_path / f"c{label}/{take}.wav", synthesize_noise(0.1, label * 9 + take))
    write_yaml(tmp_path / "dataset.yaml", {"weak": {"audio": ".", "labels": "folders"}})
    dataset, _ = load_dataset(tmp_path)
    assert [len(split.classes) for split in dataset.splits] == [10, 5, 10]


def test_one_short_recording_cannot_be_split(tmp_path):
    write_annotated(tmp_path, "a", 15, list_alternating_events(15))
    with pytest.raises(HarnessError, match="none of the 1 labelled recordings can be held out"):
        load_annotated(tmp_path)
