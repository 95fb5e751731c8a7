"""`data init` keeps the user's splits, and stops where a file has two meanings."""

import pytest
import yaml

import harness
from harness import HarnessError
from harness.data.sources.loading import load_dataset
from tests.data.test_label_sources import HEADER, TRACK, read_sources, write_files


def get_splits(directory, **options):
    """Run `data init`, and return the split of each recording by its path."""
    harness.init_dataset(directory, **options)
    return {
        recording.audio.path.relative_to(directory).with_suffix("").as_posix(): split.name
        for split in load_dataset(directory)[0].splits
        for recording in split
    }


def format_table(names, header=HEADER, suffix=""):
    return header + "".join(f"{name}.wav,1,2,wren{suffix}\n" for name in names)


def assert_test_set(splits, expected):
    assert {name for name, split in splits.items() if split == "test"} == set(expected)
    assert "strong" in splits.values() or "weak" in splits.values()


@pytest.mark.parametrize(
    ("training", "test"),
    [
        ("train", "test"),
        ("TRAINING", "Testing"),
        ("north/train_set", "north/TestSet"),
        ("dev", "eval"),
        ("audio", "audio/held-out/2024"),
    ],
)
@pytest.mark.parametrize("has_tracks", [True, False])
def test_init_keeps_split_by_directory(tmp_path, training, test, has_tracks):
    names = [f"{training}/{n}" for n in range(4)] + [f"{test}/{n}" for n in range(2)]
    files = {f"{n}.txt": TRACK for n in names} if has_tracks else {"l.csv": format_table(names)}
    write_files(tmp_path, " ".join([*names, f"{training}/extra", f"{test}/extra"]), files, 3)
    splits = get_splits(tmp_path)
    assert_test_set(splits, names[4:])
    assert (splits[f"{training}/extra"], splits.get(f"{test}/extra")) == ("unlabeled", None)


@pytest.mark.parametrize(
    ("training", "test"),
    [("training", "testing"), ("dev", "eval"), ("labels", "Test_Labels"), ("a/train", "a/test")],
)
def test_init_keeps_split_by_table_name(tmp_path, training, test):
    files = {f"{training}.csv": format_table("abcd"), f"{test}.csv": format_table("ef")}
    write_files(tmp_path, "a b c d e f", files, 3)
    assert_test_set(get_splits(tmp_path), "ef")


def test_init_keeps_split_by_label_directory(tmp_path):
    files = {f"labels/{'test' if n in 'ef' else 'train'}/{n}.txt": TRACK for n in "abcdef"}
    write_files(tmp_path, "a b c d e f", files, 3)
    assert_test_set(get_splits(tmp_path), "ef")


def test_init_resolves_equal_filenames_by_table_name_or_stops(tmp_path):
    files = {"train.csv": format_table("0123"), "test.csv": format_table("01")}
    write_files(tmp_path, "train/0 train/1 train/2 train/3 test/0 test/1", files, 3)
    assert_test_set(get_splits(tmp_path), ["test/0", "test/1"])
    (tmp_path / "test.csv").rename(tmp_path / "labels.csv")
    with pytest.raises(HarnessError, match=r"labels\.csv may mean"):
        harness.init_dataset(tmp_path, out=tmp_path / "other.yaml")


@pytest.mark.parametrize(
    ("split_column", "site_column", "is_separate"),
    [("split", "site", False), ("Usage", "Patient ID", False), ("fold", "recorder", True)],
)
def test_init_keeps_split_and_site_columns(tmp_path, split_column, site_column, is_separate):
    cells = {f"r{n}": f"{'Train' if n < 8 else 'TEST'},s{n // 2}" for n in range(10)}
    columns = f"{split_column},{site_column}\n"
    if is_separate:
        files = {f"{name}.txt": TRACK for name in cells}
        files["meta.csv"] = f"file,{columns}" + "".join(f"{n},{c}\n" for n, c in cells.items())
    else:
        rows = "".join(f"{name},1,2,wren,{cell}\n" for name, cell in cells.items())
        files = {"l.csv": f"{HEADER.strip()},{columns}{rows}"}
    write_files(tmp_path, " ".join(cells), files, 3)
    splits = get_splits(tmp_path)
    assert_test_set(splits, ["r8", "r9"])
    assert [splits[f"r{n}"] for n in range(0, 8, 2)] == [splits[f"r{n}"] for n in range(1, 8, 2)]
    config = yaml.safe_load((tmp_path / "dataset.yaml").read_text())
    assert config["strong"]["site_column"] == site_column


def test_source_that_ignores_a_split_column_is_an_error(tmp_path):
    table = f"{HEADER.strip()},split\na,1,2,wren,train\nb,1,2,wren,test\n"
    write_files(tmp_path, "a b", {"l.csv": table}, 3)
    (error,) = read_sources(tmp_path, {"strong": {"audio": ".", "labels": "l.csv"}})[1].errors
    assert "the column 'split' marks the splits" in error


@pytest.mark.parametrize("pattern", ["{split}/{label}", "{label}/{split}", "data/{split}/{label}"])
def test_init_keeps_split_of_class_directories(tmp_path, pattern):
    names = {
        f"{pattern.format(split=split, label=label)}/{n}": split
        for split in ("train", "test")
        for label in ("owl", "noise")
        for n in range(2)
    }
    write_files(tmp_path, " ".join(names), seconds=1)
    splits = get_splits(tmp_path, class_directories=True)
    assert_test_set(splits, [name for name in names if names[name] == "test"])
    assert load_dataset(tmp_path)[0].classes == ("noise", "owl")


def test_init_takes_subdirectories_for_classes_only_on_request(tmp_path, run_cli):
    write_files(tmp_path, "train/0 train/1 train/2 test_tone/0 test_tone/1 test_tone/2", seconds=1)
    assert "--class-directories. If the audio" in run_cli("data", "init", tmp_path)[0]
    assert run_cli("data", "init", tmp_path, "--unlabeled", "--out", tmp_path / "u.yaml")[0] is None
    assert yaml.safe_load((tmp_path / "u.yaml").read_text()).keys() == {"name", "unlabeled"}
    get_splits(tmp_path, class_directories=True)
    assert load_dataset(tmp_path)[0].classes == ("test_tone", "train")


@pytest.mark.parametrize(
    ("files", "message"),
    [
        ({"l.csv": "Datei;von;bis;Art\na.wav;1;2;owl\nb.wav;1;2;owl"}, r"l\.csv needs a header"),
        ({"a.json": '{"events": [[1, 2, "owl"]]}'}, r"a\.json is neither"),
        ({"b.csv": "start,stop,source_file\n1,2,recordings/b.wav"}, "no column of labels"),
        ({"b.csv": "start,stop,name\n1,2,b.wav"}, "is an audio file, not a class"),
        ({"b.csv": "start,stop,label,ok\n1,2,owl,y\n3,4,owl,n"}, "column 'ok'.*which rows count"),
        ({"b.csv": "start,stop,label,Row type\n1,2,owl,call"}, "column 'Row type'"),
        ({"b.csv": "start,stop,label,Verified\n1,2,owl,0"}, "column 'Verified'"),
        ({"b.csv": "start,stop,label,valid\n1,2,owl,sort of"}, "is not yes, no or unsure"),
        ({"l.csv": f"{HEADER.strip()},split\nb,1,2,owl,A\nc,1,2,owl,B"}, "the split of 'b.wav'"),
        ({"b.csv": "start,stop,verdict\n1,2,yes"}, "no column of labels"),
        ({"b.csv": "start,stop,owl,wren,valid\n1,2,1,0,no"}, "verdicts in 'valid' need a column"),
        ({"testing_list.txt": "b.wav\nc.wav\n"}, "seems to list the recordings of a split"),
    ],
)
def test_init_stops_on_a_file_with_two_meanings(tmp_path, files, message):
    write_files(tmp_path, "a b c", {"a.txt": TRACK, **files}, 3)
    with pytest.raises(HarnessError, match=message):
        harness.init_dataset(tmp_path)
    assert not (tmp_path / "dataset.yaml").exists()


def test_source_says_what_a_row_type_means(tmp_path):
    write_files(tmp_path, "a", {"a.csv": "start,stop,label,type\n1,2,owl,call\n3,4,owl,gap"})
    for keys, expected in [({"rows": {"type": ["call"]}}, 1), ({"ignore_columns": ["type"]}, 2)]:
        config = {"strong": {"audio": ".", "labels": ".", **keys}}
        assert len(read_sources(tmp_path, config)[0]["a"].events) == expected


def test_exclude_takes_a_pattern(tmp_path):
    files = {
        f"{n}.{suffix}": text for n in "abc" for suffix, text in [("txt", TRACK), ("json", "{}")]
    }
    write_files(tmp_path, "a b c", files, 3)
    assert len(get_splits(tmp_path, exclude=["*.json"])) == 3


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("events.tsv", "filename\tonset\toffset\tevent_label\tconfidence\nb.wav\t1\t2\towl\t0.7\n"),
        ("labels.csv", "filename,onset,offset,event_label,confidence,site\nb.wav,,,,,north\n"),
        ("b.txt", "1\t2\towl\tconfidence=0.7\n"),
        ("b.Table.1.selections.txt", "Begin Time (s)\tEnd Time (s)\tAnnotation\tConfidence\n"),
    ],
)
def test_model_output_is_told_by_its_content(tmp_path, name, text):
    write_files(tmp_path, "a b", {"a.txt": TRACK, name: text}, 3)
    assert list(read_sources(tmp_path)[0]) == ["a"]
    assert list(read_sources(tmp_path, {"strong": {"audio": ".", "labels": "."}})[0]) == ["a"]


def test_labels_named_like_model_output_are_read(tmp_path):
    write_files(tmp_path, "a b", {"my detections.csv": format_table("ab")}, 3)
    assert list(read_sources(tmp_path)[0]) == ["a", "b"]
