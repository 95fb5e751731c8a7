"""`data init` and `data check` account for every file, and give each recording its own labels."""

import json
import shutil
import unicodedata
import zlib
from pathlib import Path

import pytest
import yaml
from hypothesis import given, settings
from hypothesis import strategies as st

from harness import HarnessError
from harness.data.schema import DatasetConfig
from harness.data.sources.audio_index import AudioIndex
from harness.data.sources.discovery import DatasetDiscovery
from harness.data.sources.source import Diagnostics, SourceReader, check_dataset_keys
from harness.storage.provenance import OutputGuard
from harness.tables import ALL_CLASSES, Event
from tests import tiny
from tests.tables.label_formats import FORMATS, RAVEN_HEADER

CASES = Path(__file__).parent / "label_cases"
HEADER = "filename,onset,offset,event_label\n"
TRACK = "1\t2\twren\n"
WREN = (Event(1, 2, "wren"),)
FEW_SHOT = (Event(1, 2, "WREN"), Event(4, 4.5, "OWL"))


def write_files(directory, recordings, files=None, seconds=10):
    """Write noise for each name in the string `recordings`, and the text of each of `files`."""
    for name in recordings.split():
        noise = tiny.synthesize_noise(seconds, zlib.crc32(name.encode()), 1000)
        tiny.write_audio(directory / f"{name}.wav", noise, 1000)
    for name, text in (files or {}).items():
        (directory / name).parent.mkdir(parents=True, exist_ok=True)
        (directory / name).write_bytes(text if isinstance(text, bytes) else text.encode())


def read_sources(directory, config=None):
    """Return the labelled recordings by path, before any holdout. Without `config`, discover it."""
    config = DatasetConfig(**(config or DatasetDiscovery(directory, directory).config))
    diagnostics, recordings = Diagnostics(), {}
    for source in config.list_sources():
        with diagnostics.collect():
            for recording in SourceReader(source, config, directory, diagnostics, None).read():
                if source.labels:
                    name = recording.audio.path.relative_to(directory).with_suffix("").as_posix()
                    recordings[name] = recording
    check_dataset_keys(config, diagnostics)
    return recordings, diagnostics


def read_events_by_name(directory, config=None):
    recordings, diagnostics = read_sources(directory, config)
    assert diagnostics.errors == []
    return {name: r.events and tuple(Event(*e) for e in r.events) for name, r in recordings.items()}


def copy_case(name, tmp_path, recordings):
    shutil.copytree(CASES / name, tmp_path, dirs_exist_ok=True)
    write_files(tmp_path, recordings)


EXPECTED_EVENTS = {
    "birdnet-beside-checked": dict.fromkeys("abc", (Event(3, 6, "Wren"),)),
    "few-shot-csv": dict.fromkeys("abc", FEW_SHOT),
    "fourth-column": dict.fromkeys("abc", (*WREN, Event(4, 5, "wren"))),
    "label-studio-json": dict.fromkeys("abc", WREN),
    "label-suffix": dict.fromkeys("abc", WREN),
    "per-file-csv": dict.fromkeys("abc", WREN),
    "raven-file-offset": {"a": WREN, "b": (Event(3, 4, "wren"),), "c": WREN},
    "raven-multi-file": {
        **dict.fromkeys("abc", WREN),
        "x": (Event(3, 4, "owl"),),
        "y": (Event(5, 6, "owl"),),
    },
    "raven-notes-as-class": {**dict.fromkeys("abc", WREN), "d": ()},
    "sites-become-classes": dict.fromkeys(
        ["north/a", "north/b", "north/c", "south/d", "south/e", "south/f"], FEW_SHOT
    ),
    "space-separated": dict.fromkeys("abc", (Event(1, 2.5, "siren"),)),
    "textgrid": dict.fromkeys("abc", WREN),
    "tut-ann": dict.fromkeys("abc", (Event(1, 2.5, "dog barking"),)),
}


@pytest.mark.parametrize("case", EXPECTED_EVENTS)
def test_init_reads_case(tmp_path, case):
    copy_case(case, tmp_path, " ".join(EXPECTED_EVENTS[case]))
    assert read_events_by_name(tmp_path) == EXPECTED_EVENTS[case]


@settings(max_examples=25)
@given(
    formats=st.lists(st.sampled_from(list(FORMATS)), min_size=3, max_size=3),
    layout=st.sampled_from([("", ""), ("audio", "labels"), ("", "Selection Tables")]),
)
def test_init_gives_each_recording_its_own_labels(tmp_path_factory, formats, layout):
    directory = tmp_path_factory.mktemp("mixed")
    expected = {}
    for index, (clip, format_name) in enumerate(zip(["r1", "r10", "r1.2"], formats, strict=True)):
        name = Path(layout[0], clip).as_posix()
        write_files(directory, name, seconds=4)
        (directory / layout[1]).mkdir(exist_ok=True)
        expected[name] = (Event(index, index + 0.5, "wren"),)
        FORMATS[format_name](directory / layout[1], clip, list(map(tuple, expected[name])))
    assert read_events_by_name(directory) == expected


def test_unnamed_and_unknown_stretches_are_kept_apart_from_events(tmp_path):
    copy_case("raven-notes-as-class", tmp_path / "raven", "a b c d")
    recordings, diagnostics = read_sources(tmp_path / "raven")
    assert recordings["d"].unknown == (Event(3, 4, ALL_CLASSES, None, 1, 300, 3000),)
    assert "d.Table.1.selections.txt, line 2: no label, so left out" in diagnostics.notes[0]
    copy_case("few-shot-csv", tmp_path / "few", "a b c")
    config = {"strong": {"audio": ".", "labels": "."}, "rename": {"WREN": "wren"}}
    assert read_sources(tmp_path / "few", config)[0]["a"].unknown == (Event(7, 7.25, "wren"),)


def test_unknown_labels_key_and_rename_choose_what_is_unknown(tmp_path):
    write_files(tmp_path, "a", {"a.txt": "1\t2\tunknown\n3\t4\twren?\n"})
    strong = {"strong": {"audio": ".", "labels": "."}}
    assert read_events_by_name(tmp_path, strong) == {"a": (Event(3, 4, "wren?"),)}
    config = {**strong, "unknown_labels": ["unknown", "wren?"], "rename": {"unknown": "other"}}
    assert read_events_by_name(tmp_path, config) == {"a": (Event(1, 2, "other"),)}


def test_class_columns_limit_the_annotated_classes(tmp_path):
    header = "Audiofilename,Starttime,Endtime"
    files = {
        "a.csv": f"{header},WREN\na.wav,1,2,POS",
        "b.csv": f"{header},WREN,OWL\nb.wav,1,2,NEG,POS",
    }
    write_files(tmp_path, "a b", files)
    recordings, _ = read_sources(tmp_path)
    assert (recordings["a"].annotated, recordings["b"].annotated) == (("WREN",), ("OWL", "WREN"))


def test_class_directories_give_several_tags_or_none(tmp_path):
    write_files(tmp_path, "wren/0 -wren/0 wren,owl/0 noise/0", {"wren/ATTRIBUTION.txt": "Thanks."})
    config = DatasetDiscovery(tmp_path, tmp_path, subdirectories="classes").config
    tags = {name: recording.tags for name, recording in read_sources(tmp_path, config)[0].items()}
    assert tags == {
        "wren/0": ("wren",),
        "-wren/0": (),
        "wren,owl/0": ("owl", "wren"),
        "noise/0": ("noise",),
    }


def test_event_after_the_end_is_an_error_and_an_overrun_is_cut(tmp_path):
    copy_case("events-past-end", tmp_path, "a b c")
    (error,) = read_sources(tmp_path)[1].errors
    assert "a.txt, line 3" in error
    (tmp_path / "a.txt").write_text(f"{TRACK}9.5\t11\twren\n")
    recordings, diagnostics = read_sources(tmp_path)
    assert recordings["a"].events == (*WREN, Event(9.5, 10, "wren"))
    assert "a.txt, line 2" in diagnostics.notes[0]


def test_overlapping_events_are_merged_and_also_kept_unmerged(tmp_path):
    write_files(tmp_path, "a b", {"a.txt": f"{TRACK}1.5\t3\twren\n", "b.txt": TRACK})
    recordings, _ = read_sources(tmp_path)
    assert recordings["a"].events == (Event(1, 3, "wren"),)
    assert recordings["a"].unmerged_events == (*WREN, Event(1.5, 3, "wren"))
    assert recordings["b"].unmerged_events == ()


def test_check_summarizes_class_directories(tmp_path, run_cli):
    write_files(tmp_path, " ".join(f"{name}/{n}" for name in ("owl", "wren") for n in range(4)))
    assert run_cli("data", "init", tmp_path, "--class-directories")[0] is None
    error, output = run_cli("data", "check", tmp_path)
    assert error is None
    assert "The recipe `best` would choose:" in output


ROWS = "north/a.wav,1,2,Mésange\nnorth/b.wav,1,2,Mésange\n"


@pytest.mark.parametrize(
    ("files", "message"),
    [
        ({"labels.csv": (HEADER + ROWS).encode("cp1252")}, r"labels\.csv, line 2: .*not UTF-8"),
        ({"labels.txt": (HEADER + ROWS).encode("utf-16")}, r"labels\.txt.*not UTF-8"),
        ({"labels.csv": f"Datei,von,bis,Art\n{ROWS}"}, r"labels\.csv needs a header"),
        ({"l.csv": f"Datei,von,bis,Art\n{ROWS}", "south/c.txt": TRACK}, r"l\.csv needs a header"),
        ({"north/a.txt": "wren at dawn"}, r"a\.txt needs a header"),
        ({"north/a.detections.txt": TRACK}, "has no labels.*a model's output"),
        ({"north/a.eaf": "<xml/>"}, r"a\.eaf: \.eaf files are not supported"),
        ({"labels.xls": "x"}, r"labels\.xls is a \.xls workbook"),
        ({"l.csv": (CASES / "multi-hot/labels.csv").read_text()}, "line 4: the column owl .* 2"),
        ({"l.csv": f"{HEADER}elsewhere.wav,1,2,wren"}, r"match no audio.*l\.csv"),
        (
            {"north/a.txt": TRACK, "north/a.old.txt": "3\t4\towl"},
            r"Both .*a\.old\.txt and .*a\.txt",
        ),
        ({"north/a.txt": TRACK, "l.csv": HEADER + ROWS}, r"Both .*l\.csv and .*a\.txt"),
    ],
)
def test_init_stops_on_labels_that_it_cannot_use(tmp_path, files, message):
    write_files(tmp_path, "north/a north/b south/c", files, seconds=3)
    with pytest.raises(HarnessError, match=message):
        DatasetDiscovery(tmp_path, tmp_path)


def test_init_prints_the_role_of_each_file(tmp_path, run_cli):
    files = {
        "a.txt": TRACK,
        "a.old.txt": "3\t4\towl\n",
        "gone.txt": TRACK,
        "b.detections.txt": TRACK,
        "README.txt": "Café at dawn".encode("cp1252"),
        "durations.csv": "filename,duration\nb.wav,10\n",
        "spans.csv": "filename,onset,offset\na.wav,0,3\n",
        "._a.txt": b"\0\5",
    }
    write_files(tmp_path, "a b", files)
    assert "spans.csv has no column of labels" in run_cli("data", "init", tmp_path)[0]
    (tmp_path / "spans.csv").unlink()
    error, output = run_cli("data", "init", tmp_path, "--exclude", "a.old.txt")
    assert error is None
    assert {
        "A model's output, not read (1): b.detections.txt",
        "Audio with labels (1): a.wav",
        "Audio without labels (1): b.wav",
        "Excluded (1): a.old.txt",
        "Labels for strong, as Audacity label track (1): a.txt",
        "Labels without audio (1): gone.txt",
        "Not labels, ignored (2): README.txt, durations.csv",
    } <= set(output.splitlines())
    config = yaml.safe_load((tmp_path / "dataset.yaml").read_text())
    assert read_events_by_name(tmp_path, config) == {"a": WREN}


def test_model_output_is_labels_only_where_the_data_set_file_names_it(tmp_path):
    detections = "filename,onset,offset,event_label,confidence\nb.wav,3,4,owl,1.0\n"
    files = {
        "a.txt": TRACK,
        "model.detections.tsv": detections,
        "b.txt": f"{RAVEN_HEADER}\tCommon Name\tConfidence\n1\tS\t0\t3\tSiren\t0.11\n",
        "scores/b.tsv": "onset\toffset\towl\n0\t10\t0.25\n",
    }
    write_files(tmp_path, "a b", files)
    with OutputGuard(False).write(tmp_path / "events.csv", "predict") as temporary:
        temporary.write_text(f"{HEADER}b.wav,3,4,owl\n")
    assert read_events_by_name(tmp_path) == {"a": WREN}
    config = {"strong": {"audio": ".", "labels": "model.detections.tsv"}}
    assert read_events_by_name(tmp_path, config) == {"b": (Event(3, 4, "owl"),)}


@pytest.mark.parametrize(
    ("recordings", "label_paths", "expected"),
    [
        ("siteA/1 siteA/2", "siteA/1 siteB/1 siteB/2", {"siteA/1": "siteA/1"}),
        ("1 2", "1 siteB/1 siteB/2", {"1": "1"}),
        ("siteA/1", "siteA/1 1", {"siteA/1": "siteA/1"}),
        ("take1", "take1 take1.2 take1_2 take12", {"take1": "take1"}),
        ("a a_labels", "a_labels", {"a_labels": "a_labels"}),
        ("a", "a.alice", {"a": "a.alice"}),
        ("recs/a", "mine/a", {"recs/a": "mine/a"}),
        ("audio/x/1 audio/y/1", "labels/y/1 labels/z/1", {"audio/y/1": "labels/y/1"}),
        (
            "x/wav/1 y/wav/1",
            "x/raven/1 y/raven/1",
            {"x/wav/1": "x/raven/1", "y/wav/1": "y/raven/1"},
        ),
    ],
)
def test_label_file_matches_only_its_own_recording(tmp_path, recordings, label_paths, expected):
    write_files(tmp_path, recordings, {f"{p}.txt": f"1\t2\t{p}\n" for p in label_paths.split()})
    labelled, diagnostics = read_sources(tmp_path)
    assert {
        name: recording.events[0].event_label for name, recording in labelled.items()
    } == expected
    assert len(diagnostics.skipped_clips) == len(label_paths.split()) - len(expected)


@pytest.mark.parametrize(
    "table",
    [
        HEADER + "{name}.wav,1,2,wren",
        RAVEN_HEADER + "\tBegin File\tSpecies\n1\tS\t1\t2\t{name}.wav\twren",
    ],
)
def test_table_of_a_site_without_audio_labels_no_other_site(tmp_path, table):
    files = {"north/night.csv": table.format(name=1), "south/night.csv": table.format(name=2)}
    write_files(tmp_path, "north/1 north/2", files)
    assert read_events_by_name(tmp_path) == {"north/1": WREN}


def test_numbered_raven_tables_of_one_recording_add_up(tmp_path):
    header = f"{RAVEN_HEADER}\tSpecies\n"
    files = {f"a.Table.{n}.selections.txt": f"{header}1\tS\t{n}\t{n}.5\twren\n" for n in (1, 2)}
    write_files(tmp_path, "a", files)
    assert read_events_by_name(tmp_path) == {"a": (Event(1, 1.5, "wren"), Event(2, 2.5, "wren"))}


@pytest.mark.parametrize("prefix", ["", "C:\\data\\"])
def test_shared_table_and_exclude_distinguish_directories(tmp_path, prefix):
    rows = [
        "train/0.wav,1,2,wren",
        "train/1.wav,1,2,wren",
        "test/1.wav,3,4,owl",
        "test/2.wav,3,4,owl",
    ]
    table = HEADER + "\n".join(prefix + row for row in rows)
    write_files(tmp_path, "train/0 train/1 train/2 test/1 test/2", {"all.csv": table})
    config = {
        split: {"audio": name, "labels": "all.csv"}
        for split, name in [("strong", "train"), ("test", "test")]
    }
    owl = (Event(3, 4, "owl"),)
    expected = {"train/0": WREN, "test/1": owl, "test/2": owl}
    assert read_events_by_name(tmp_path, {**config, "exclude": ["train/1.wav"]}) == expected
    _, diagnostics = read_sources(tmp_path, {**config, "exclude": ["1.wav"]})
    assert diagnostics.skipped_clips == []
    assert diagnostics.notes == ["1 audio files have no labels and are in no split: 2.wav."]
    assert "exclude: '1.wav' may mean any of" in diagnostics.errors[0]


def test_table_matches_windows_paths_and_decomposed_names(tmp_path):
    write_files(tmp_path, unicodedata.normalize("NFD", "sub/é.0.x"))
    (name,) = AudioIndex(tmp_path).paths
    assert AudioIndex(tmp_path).match_table(["C:\\data\\sub\\é.0.x.WAV"]) == {
        "C:\\data\\sub\\é.0.x.WAV": name
    }


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"exclude": ["r00.wav"]}, "exclude: 'r00.wav' matches no file"),
        ({"exclude": ["z*"]}, "exclude: 'z*' matches no file"),
        ({"exclude": ["a.mp3"]}, "exclude: 'a.mp3' matches no file"),
        ({"rename": {"wrne": "Wren"}}, "rename: no label is 'wrne'. Did you mean 'wren'?"),
        ({"rename": {"Wren": None}}, "rename: no label is 'Wren'. Did you mean 'wren'?"),
        ({"classes": ["dog_bark", "wren"]}, "class 'dog_bark'. Did you mean 'dog bark'?"),
    ],
)
def test_key_that_matches_nothing_is_an_error(tmp_path, keys, message):
    copy_case("class-spelling-hint", tmp_path, "a b c")
    (error,) = read_sources(tmp_path, {"strong": {"audio": ".", "labels": "."}, **keys})[1].errors
    assert message in error


def test_source_states_columns_and_time_unit(tmp_path):
    write_files(tmp_path, "a", {"l.csv": "Datei;von;Dauer;Art;Ort\na;1000;1000;wren;x\n"})
    columns = {"filename": "Datei", "onset": "von", "duration": "Dauer", "label": "Art"}
    source = {"audio": ".", "labels": "l.csv", "columns": columns, "time_unit": "ms"}
    recording = read_sources(tmp_path, {"strong": {**source, "site_column": "Ort"}})[0]["a"]
    assert (recording.events, recording.site) == (WREN, "x")


def test_check_json_lists_each_recording_with_its_split(tmp_path, run_cli):
    files = {
        "s.csv": f"{HEADER}a,1,2,wren\nb,1,2,wren\nc,1,2,wren\nd",
        "w.csv": "file,tags\ne,wren",
    }
    write_files(tmp_path, "a b c d e f", files)
    assert run_cli("data", "init", tmp_path)[0] is None
    error, output = run_cli("data", "check", tmp_path, "--json")
    content = json.loads(output)
    assert (error, list(content)) == (None, ["recordings", "notes"])
    recordings = {recording.pop("filename"): recording for recording in content["recordings"]}
    assert recordings["a.wav"]["events"] == [[1, 2, "wren"]]
    assert recordings["d.wav"]["events"] == []
    assert recordings["e.wav"] == {
        "split": "weak",
        "duration": 10,
        "events": None,
        "tags": ["wren"],
    }
    assert recordings["f.wav"] == {
        "split": "unlabeled",
        "duration": 10,
        "events": None,
        "tags": None,
    }
    assert {recordings[f"{name}.wav"]["split"] for name in "abcd"} == {"strong", "select", "test"}


def test_tag_tables_of_single_recordings_are_one_source(tmp_path):
    tags = {"a": "wren", "b": "owl", "c": "wren"}
    files = {f"{name}.csv": f"filename,label\n{name}.wav,{tag}\n" for name, tag in tags.items()}
    write_files(tmp_path, "a b c", files, seconds=1)
    assert DatasetDiscovery(tmp_path, tmp_path).config["weak"] == {"audio": ".", "labels": "."}
    actual = {name: recording.tags for name, recording in read_sources(tmp_path)[0].items()}
    assert actual == {name: (tag,) for name, tag in tags.items()}
