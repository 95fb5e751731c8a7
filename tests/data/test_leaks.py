"""Held-out audio stays out of training, whatever form it takes there."""

from pathlib import Path

import numpy as np
import pytest
import soundfile
import soxr
from hypothesis import given
from hypothesis import strategies as st

from harness import HarnessError
from harness.audio import AudioFile, inspect_audio
from harness.data.dataset import Recording
from harness.data.sources.loading import load_dataset
from harness.data.splits import leaks
from tests.tiny import SAMPLE_RATE, synthesize_clip, synthesize_noise, write_audio, write_yaml

EVENT = (0.5, 1.5, "low")


def list_names(split):
    return [recording.name for recording in split]


def write_table(path, sites):
    rows = [f"{name},0.5,1.5,low,{site}\n" for name, site in sites.items()]
    path.write_text("".join(["filename,onset,offset,event_label,site\n", *rows]))


def inspect_recording(path):
    info = inspect_audio(path)
    return Recording(path.name, info.open(path), info.content_hash, info.silent)


@pytest.fixture(scope="module")
def long_recording(tmp_path_factory):
    samples = synthesize_clip(60, [(time + 0.5, time + 1.5, "low") for time in range(0, 60, 4)])
    path = write_audio(tmp_path_factory.mktemp("long") / "long.wav", samples)
    return inspect_recording(path), soundfile.read(path, dtype="int16")[0]


@pytest.mark.parametrize(
    ("name", "sample_rate"),
    [
        ("renamed.flac", SAMPLE_RATE),
        ("test_00003.mp3", SAMPLE_RATE),
        ("converted/TEST_00003.ogg", SAMPLE_RATE),
        ("test_00003.wav", 22050),
    ],
)
def test_unlabelled_copy_of_test_clip_is_left_out(dataset_copy, name, sample_rate):
    samples, _ = soundfile.read(dataset_copy / "test/test_00003.wav", dtype="int16")
    if sample_rate != SAMPLE_RATE:
        samples = soxr.resample(samples, SAMPLE_RATE, sample_rate)
    write_audio(dataset_copy / "unlabeled" / name, samples, sample_rate)
    dataset, _ = load_dataset(dataset_copy)
    assert len(dataset.training["unlabeled"]) == 6
    assert (
        f"unlabeled: clips that hold audio of test and are left out (1): {name}." in dataset.notes
    )


def test_other_audio_under_a_test_clip_name_is_kept(dataset_copy):
    write_audio(dataset_copy / "unlabeled/test_00003.flac", synthesize_noise(2, seed=9))
    assert len(load_dataset(dataset_copy)[0].training["unlabeled"]) == 7


@pytest.mark.parametrize("held_out", ["test", "select"])
def test_labelled_copy_of_held_out_clip_is_left_out(dataset_copy, held_out):
    duplicate = (dataset_copy / held_out / f"{held_out}_00003.wav").read_bytes()
    (dataset_copy / "strong/strong_00001.wav").write_bytes(duplicate)
    dataset, _ = load_dataset(dataset_copy)
    assert [len(split) for split in dataset.splits] == [15, 6, 6, 8, 8]
    note = f"strong: clips that hold audio of {held_out} and are left out (1): strong_00001.wav."
    assert note in dataset.notes


def test_select_copy_of_test_clip_is_an_error(dataset_copy):
    duplicate = (dataset_copy / "test/test_00003.wav").read_bytes()
    (dataset_copy / "select/select_00001.wav").write_bytes(duplicate)
    with pytest.raises(HarnessError, match=r"test_00003\.wav in test is the same.*select_00001"):
        load_dataset(dataset_copy)


def test_silent_clips_are_no_leak(dataset_copy):
    for name in ("strong/strong_00000.wav", "unlabeled/a.wav", "test/test_00000.wav"):
        write_audio(dataset_copy / name, np.zeros(16000))
    assert [len(split) for split in load_dataset(dataset_copy)[0].splits] == [16, 6, 7, 8, 8]


def test_mp3_beside_each_held_out_wav_is_left_out(tmp_path):
    for index in range(10):
        for suffix in (".wav", ".mp3"):
            write_audio(tmp_path / f"r{index}{suffix}", synthesize_clip(2, [EVENT], index))
    write_table(tmp_path / "labels.csv", {f"r{index}.wav": "x" for index in range(10)})
    sources = {"strong": {"audio": ".", "labels": "labels.csv"}, "unlabeled": "."}
    training = load_dataset(write_yaml(tmp_path / "dataset.yaml", sources))[0].training
    assert len(training["strong"]) == 7
    expected = [name.replace(".wav", ".mp3") for name in list_names(training["strong"])]
    assert list_names(training["unlabeled"]) == expected


def test_unlabelled_file_that_contains_a_test_clip_is_left_out(dataset_copy):
    samples, _ = soundfile.read(dataset_copy / "test/test_00003.wav", dtype="int16")
    noise = (synthesize_noise(20, seed=9) * 2**15).astype(np.int16)
    write_audio(dataset_copy / "unlabeled/day.flac", np.insert(noise, 54321, samples))
    write_audio(dataset_copy / "unlabeled/night.flac", noise)
    names = list_names(load_dataset(dataset_copy)[0].training["unlabeled"])
    assert ("day.flac" in names, "night.flac" in names) == (False, True)


@given(st.integers(0, 50 * SAMPLE_RATE), st.integers(3 * SAMPLE_RATE, 10 * SAMPLE_RATE))
def test_shared_passage_is_found_at_any_position(long_recording, start, length):
    recording, samples = long_recording
    path = recording.audio.path.with_name("excerpt.wav")
    excerpt = inspect_recording(write_audio(path, samples[start : start + length]))
    assert leaks.find_shared_passages([recording], [excerpt]) == {(0, 0)}
    assert leaks.find_shared_passages([excerpt], [recording]) == {(0, 0)}
    unrelated = inspect_recording(write_audio(path, synthesize_clip(3, [EVENT], start + 1)))
    assert not leaks.find_shared_passages([recording], [unrelated])


@pytest.mark.parametrize(
    ("name", "is_leak"),
    [
        ("Yabc-DEF_12Q_30.000_40.000.wav", True),
        ("abc-DEF_12Q_39_49.flac", True),
        ("Yabc-DEF_12Q_40.000_50.000.wav", False),
        ("Yabc-DEF_13Q_30.000_40.000.wav", False),
        ("abc-DEF_12Q_1_500.wav", False),
        ("abc-DEF_12Q_31_32.wav", False),
    ],
)
def test_clip_of_the_same_seconds_of_a_video_is_a_leak(name, is_leak):
    names = (name, "abc-DEF_12Q_30_40.wav")
    candidate, test_clip = (Recording(n, AudioFile(Path(n), 10), n) for n in names)
    assert bool(leaks.find_video_overlaps([candidate], [test_clip])) == is_leak


def test_labelled_clip_that_overlaps_test_video_is_left_out(tmp_path):
    names_by_split = {
        "strong": ["Yabc-DEF_12Q_30_32.wav", "a.wav"],
        "select": ["b.wav"],
        "test": ["Yabc-DEF_12Q_31_33.wav"],
    }
    for split, names in names_by_split.items():
        for name in names:
            write_audio(tmp_path / split / name, synthesize_noise(2, list(name.encode())))
        write_table(tmp_path / f"{split}.csv", dict.fromkeys(names, "x"))
    sources = {split: {"audio": split, "labels": f"{split}.csv"} for split in names_by_split}
    dataset, _ = load_dataset(write_yaml(tmp_path / "dataset.yaml", sources))
    assert list_names(dataset.training["strong"]) == ["a.wav"]


@pytest.mark.parametrize(
    ("labelled_name", "unlabelled_name"),
    [
        ("s{site}/r{index}.wav", "s{site}/r{index}.wav"),
        ("card{site}/r{index}.wav", "card{site}/r{index}.wav"),
        ("labelled/s{site}/r{index}.wav", "raw/S{site}/2024/r{index}.wav"),
        ("r{index}.wav", "S{site}_r{index}.wav"),
    ],
)
def test_unlabelled_audio_of_held_out_sites_is_left_out(tmp_path, labelled_name, unlabelled_name):
    patterns = [labelled_name] * 10 + [unlabelled_name] * 10
    sites = {p.format(site=i % 5, index=i): f"s{i % 5}" for i, p in enumerate(patterns)}
    for seed, name in enumerate(sites):
        write_audio(tmp_path / name, synthesize_noise(2, seed))
    write_table(tmp_path / "labels.csv", dict(list(sites.items())[:10]))
    strong = {"audio": ".", "labels": "labels.csv", "site_column": "site"}
    path = write_yaml(tmp_path / "dataset.yaml", {"strong": strong, "unlabeled": "."})
    dataset, _ = load_dataset(path)
    assert "unlabeled" not in dataset.training
    assert any(note.startswith("unlabeled: clips that have no site") for note in dataset.notes)
    (tmp_path / "sites.csv").write_text(
        "filename,site\n" + "".join(f"{name},{site}\n" for name, site in sites.items())
    )
    unlabeled = {"audio": ".", "metadata": "sites.csv", "site_column": "site"}
    dataset, _ = load_dataset(write_yaml(path, {"strong": strong, "unlabeled": unlabeled}))
    unlabelled_sites = {sites[name] for name in list_names(dataset.training["unlabeled"])}
    assert unlabelled_sites == dataset.training["strong"].sites
    assert len(unlabelled_sites) == 3
    assert any(
        note.startswith(
            "unlabeled: clips that hold audio or are from sites of test and are left out (2)"
        )
        for note in dataset.notes
    )


def test_sites_of_a_stated_test_set_are_left_out_of_training(tmp_path):
    sites_by_split = {"strong": "abcde", "test": "dez", "unlabeled": "dz"}
    sources = {"site_pattern": "^(.)_", "unlabeled": "unlabeled"}
    for split, sites in sites_by_split.items():
        names = [f"{site}_{split}.wav" for site in sites]
        for name in names:
            write_audio(tmp_path / split / name, synthesize_noise(2, list(name.encode())))
        if split != "unlabeled":
            write_table(tmp_path / f"{split}.csv", dict.fromkeys(names, "x"))
            sources[split] = {"audio": split, "labels": f"{split}.csv"}
    dataset, _ = load_dataset(write_yaml(tmp_path / "dataset.yaml", sources))
    assert dataset.training["strong"].sites | dataset.select.sites == set("abc")
    assert "unlabeled" not in dataset.training
    assert any("are from sites of test and are left out (2)" in note for note in dataset.notes)


@pytest.mark.parametrize("split", ["strong", "weak"])
@pytest.mark.parametrize(("gain", "start"), [(2, 0), (0.31, 0), (1, 3001)])
def test_labelled_excerpt_or_rescaled_copy_is_left_out(dataset_copy, split, gain, start):
    samples, _ = soundfile.read(dataset_copy / "test/test_00003.wav")
    copy = np.append(gain * samples[start:], synthesize_noise(start / SAMPLE_RATE, 77))
    write_audio(dataset_copy / split / f"{split}_00001.wav", copy)
    assert f"{split}_00001.wav" not in list_names(load_dataset(dataset_copy)[0].training[split])
