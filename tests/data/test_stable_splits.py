"""Adding and removing recordings moves no audio to another split, and none is in two."""

from collections import defaultdict

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from harness import HarnessError
from harness.data.sources.loading import check_dataset, load_dataset
from harness.data.splits import lock_file
from tests.data.test_splits import list_alternating_events, load_annotated, write_annotated
from tests.tiny import synthesize_noise, write_audio, write_yaml

SAMPLE_RATE = 200
# Each file is (its source, start and end in seconds). Those of one source overlap.
POOLS = {
    "long": [(0, 0, 200), (1, 0, 120), (2, 0, 300), *((n, 0, 10) for n in range(3, 8))],
    "overlapping": [(n // 3, 5 * n, 5 * n + 10) for n in range(18)],
    "chain": [(0, 5 * n, 5 * n + 10) for n in range(24)],
    "sites": [(n // 2, 10 * n, 10 * n + 10) for n in range(16)],
}


def write_excerpt(directory, source, start, end):
    samples = synthesize_noise(end, source, SAMPLE_RATE)[start * SAMPLE_RATE :]
    path = write_audio(directory / f"{source}_{start}.wav", samples, SAMPLE_RATE)
    rows = [f"{time + 1}\t{time + 2}\towl\n" for time in range(0, end - start, 5)]
    path.with_suffix(".txt").write_text("".join(rows))


def list_seconds(dataset):
    """Yield the split of each (source, file's start, second of the source)."""
    for split in dataset.splits:
        for recording in split:
            source, start = map(int, recording.audio.path.stem.split("_"))
            for second in range(*(int(np.ceil(time)) for time in recording.span)):
                yield (source, start, start + second), split.name


@pytest.mark.parametrize("pool_name", POOLS)
@settings(max_examples=5)
@given(st.randoms(use_true_random=True))
def test_no_audio_changes_its_split_or_is_in_two(tmp_path_factory, pool_name, rng):
    directory, pool = tmp_path_factory.mktemp("stable"), POOLS[pool_name]
    sites = {"site_pattern": r"^\d+"} if pool_name == "sites" else {}
    write_yaml(directory / "dataset.yaml", {"strong": {"audio": ".", "labels": "."}, **sites})
    history, present, loaded_count = {}, set(), 0
    splits_by_audio = defaultdict(set)
    for changed_count in [len(pool) * 2 // 3, 1, 2, 3, 3]:
        for file in rng.sample(pool, changed_count):
            present ^= {file}
            write_excerpt(directory, *file)
            for path in directory.glob(f"{file[0]}_{file[1]}.*") if file not in present else ():
                path.unlink()
        dataset, diagnostics = check_dataset(directory)
        if dataset is None:  # every recording of a split was removed
            assert "can be held out" in diagnostics.errors[0]
            continue
        loaded_count += 1
        for key, split in list_seconds(dataset):
            assert history.setdefault(key, split) == split
            splits_by_audio[key[0] if sites else (key[0], key[2])].add(split)
        assert max(map(len, splits_by_audio.values())) == 1
    assert loaded_count


def test_new_recordings_keep_the_shares_and_another_seed_draws_anew(tmp_path):
    for index in range(25):
        write_annotated(tmp_path, f"r{index}", 2, list_alternating_events(2), index)
        if index >= 4:
            dataset = load_annotated(tmp_path)
    assert [len(split) for split in dataset.splits] == [17, 3, 5]
    assert load_annotated(tmp_path, seed=1).fingerprint != dataset.fingerprint
    assert load_annotated(tmp_path).fingerprint == dataset.fingerprint
    name = dataset.tests["test"].recordings[0].name
    (tmp_path / name).with_suffix(".txt").unlink()
    assert "unlabeled" not in load_annotated(tmp_path).training
    (tmp_path / "dataset.lock").write_text('{"format": 1, "draws": []}')
    with pytest.raises(HarnessError, match=r"dataset\.lock"):
        load_dataset(tmp_path)


def test_overlapping_clips_are_held_out_together(tmp_path):
    for file in POOLS["overlapping"]:
        write_excerpt(tmp_path, *file)
    assert [len(split) for split in load_annotated(tmp_path).splits] == [12, 3, 3]


def test_clip_that_overlaps_a_removed_one_gets_its_split(tmp_path):
    def load_splits():
        return {key[0]: split for key, split in list_seconds(load_annotated(tmp_path))}

    for source in range(10):
        write_excerpt(tmp_path, source, 0, 10)
    expected = load_splits()
    for source in range(10):
        for path in tmp_path.glob(f"{source}_0.*"):
            path.unlink()
        write_excerpt(tmp_path, source, 5, 15)
    assert load_splits() == expected


def test_read_only_data_set_has_stable_splits(tmp_path, tmp_path_factory, monkeypatch):
    user_directory, atomic_write = tmp_path_factory.mktemp("user"), lock_file.atomic_write

    def write_outside_data_set(path):  # permission bits do not bind root
        if path.parent == tmp_path:
            raise PermissionError
        return atomic_write(path)

    monkeypatch.setattr(lock_file, "atomic_write", write_outside_data_set)
    monkeypatch.setattr(lock_file, "user_data_path", lambda *_, **__: user_directory)
    history = {}
    for source in range(16):
        write_excerpt(tmp_path, source, 0, 10)
        for key, split in list_seconds(load_annotated(tmp_path)) if source >= 4 else ():
            assert history.setdefault(key, split) == split
    (path,) = user_directory.iterdir()
    assert f"The held-out splits are recorded in {path}." in load_annotated(tmp_path).notes
