import shutil

import pytest

from harness import HarnessError
from harness.data.sources.loading import load_dataset
from tests.tiny import SUPERVISED, synthesize_noise, write_audio, write_yaml

DIRECTORIES = {
    "strong": "train/synthetic21_train/soundscapes",
    "weak": "train/weak",
    "unlabeled": "train/unlabel_in_domain",
    "select": "validation/synthetic21_validation/soundscapes",
    "test": "validation/validation",
}
HEADER = "filename\tonset\toffset\tevent_label\n"


def get_sizes(dataset):
    return {split.name: len(split) for split in dataset.splits}


def move_synthetic_splits(root):
    for part in ("audio", "metadata"):
        for directory in ("train/synthetic21_train", "validation/synthetic21_validation"):
            shutil.move(root / part / directory, root / "dcase_synth" / part / directory)


def flatten_validation_audio(root):
    for path in list((root / "audio/validation/validation").iterdir()):
        path.rename(root / "audio/validation" / path.name)
    (root / "audio/validation/validation").rmdir()


@pytest.fixture
def desed(data, tmp_path):
    root = tmp_path / "dcase" / "dataset"
    for split, directory in DIRECTORIES.items():
        shutil.copytree(data / split, root / "audio" / directory)
        if split != "unlabeled":
            (root / "metadata" / directory).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(data / f"{split}.tsv", root / "metadata" / f"{directory}.tsv")
    rows = "".join(f"weak_{index:05d}.wav\thigh,low\n" for index in range(6))
    (root / "metadata/train/weak.tsv").write_text(f"filename\tevent_labels\n{rows}")
    return root


def test_2021_layout_is_read_without_duration_files(desed):
    dataset, _ = load_dataset(desed)
    assert get_sizes(dataset) == {"strong": 16, "weak": 6, "unlabeled": 6, "select": 8, "test": 8}
    assert dataset.classes == ("high", "low")
    assert dataset.training["weak"].recordings[0].tags == ("high", "low")
    assert set(dataset.tests["test"].get_ground_truth(dataset.classes).durations.values()) == {2.0}


def test_later_layout_gives_the_same_dataset(desed):
    expected = load_dataset(desed)[0].fingerprint
    move_synthetic_splits(desed)
    (desed / "audio/train/weak").rename(desed / "audio/train/weak_16k")
    write_audio(desed / "audio/train/strong_label_real/real.wav", synthesize_noise(1))
    dataset, _ = load_dataset(desed.parents[1])
    assert dataset.fingerprint == expected
    assert "strong_label_real is external data, and is left out." in dataset.notes


@pytest.mark.parametrize("directory", ["train/synthetic20/soundscapes", "train/synthetic"])
def test_earlier_synthetic_set_is_used_with_a_note(desed, directory):
    for part, old_suffix, new_suffix in (("audio", "", ""), ("metadata", ".tsv", ".csv")):
        target = desed / part / f"{directory}{new_suffix}"
        target.parent.mkdir(exist_ok=True)
        (desed / part / f"{DIRECTORIES['strong']}{old_suffix}").rename(target)
    dataset, _ = load_dataset(desed)
    assert len(dataset.training["strong"]) == 16
    assert any("an earlier year's set" in note for note in dataset.notes)


def test_real_tables_load_in_every_layout(real_data, tmp_path):
    """The tables are complete. Every 40th clip has generated audio; the others are missing."""
    root = tmp_path / "dcase2021" / "dataset"
    tables = {"weak": "weak", "unlabeled": "unlabel_in_domain", "test": "validation"}
    names = {}
    for split, table in tables.items():
        target = root / "metadata" / f"{DIRECTORIES[split]}.tsv"
        target.parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(real_data / "desed" / f"{table}.tsv", target)
        rows = target.read_text().splitlines()[1:]
        names[split] = sorted({row.split("\t")[0] for row in rows})[::40]
    # The public set names its clips without the `Y`, and without decimals.
    leaked_name = next(name for name in names["unlabeled"] if name.endswith("_30.000_40.000.wav"))
    names["public"] = [f"{leaked_name[1:12]}_30_40.wav"]
    names["strong"], names["select"] = ["0.wav", "1.wav"], ["0.wav"]
    for split, directory in {**DIRECTORIES, "public": "eval/public"}.items():
        for name in names[split]:
            samples = synthesize_noise(10, list(f"{split}{name}".encode()), 100)
            write_audio(root / "audio" / directory / name, samples, 100)
        if split not in tables:
            target = root / "metadata" / f"{directory}.tsv"
            target.parent.mkdir(parents=True, exist_ok=True)
            target.write_text(HEADER + "".join(f"{name}\t0\t1\tDog\n" for name in names[split]))
    expected_sizes = {split: len(clips) - (split == "unlabeled") for split, clips in names.items()}
    fingerprints = set()
    for change_layout in (lambda root: None, flatten_validation_audio, move_synthetic_splits):
        change_layout(root)
        dataset, _ = load_dataset(tmp_path)
        assert get_sizes(dataset) == expected_sizes
        assert len(dataset.tests["test"].missing) == 1168 - len(names["test"])
        assert any(f"public and are left out (1): {leaked_name}" in note for note in dataset.notes)
        fingerprints.add(dataset.fingerprint)
    assert len(fingerprints) == 1


def test_public_set_is_an_additional_test_set(desed, run):
    (desed / "metadata/eval").mkdir()
    (desed / "metadata/eval/public.tsv").write_text(f"{HEADER}p.wav\t0\t1\tlow\n")
    assert list(load_dataset(desed)[0].tests) == ["test"]
    write_audio(desed / "audio/eval/public/p.wav", synthesize_noise(2, rate=44100), 44100)
    row = run({"model": SUPERVISED}, data=desed, max_steps=1)["rows"][0]
    assert row["tests"]["public"]["per_class"]["event_f1"].keys() == {"low"}


def test_split_without_audio_and_table_is_left_out(desed):
    shutil.rmtree(desed / "audio/train/weak")
    (desed / "metadata/train/weak.tsv").unlink()
    dataset, _ = load_dataset(desed)
    assert "weak" not in dataset.training
    assert any(note.startswith("weak: left out") for note in dataset.notes)


def test_split_without_audio_or_without_table_is_an_error(desed):
    (desed / "metadata/train/weak.tsv").rename(desed / "weak.tsv")
    with pytest.raises(HarnessError, match=r"metadata/train/weak\.tsv does not exist"):
        load_dataset(desed)
    (desed / "weak.tsv").rename(desed / "metadata/train/weak.tsv")
    for path in (desed / "audio/train/weak").iterdir():
        path.unlink()
    with pytest.raises(HarnessError, match="audio/train/weak has no audio"):
        load_dataset(desed)


def test_dataset_file_replaces_one_split(desed, tmp_path):
    path = write_yaml(tmp_path / "custom.yaml", {"desed": "dcase", "unlabeled": []})
    assert get_sizes(load_dataset(path)[0]) == {"strong": 16, "weak": 6, "select": 8, "test": 8}


def test_wrong_data_path_does_not_fall_back_to_the_demo(run, tmp_path):
    with pytest.raises(HarnessError, match="does not exist"):
        run(data=tmp_path / "nowhere")
    with pytest.raises(HarnessError, match="harness data init"):
        run(data=tmp_path)
