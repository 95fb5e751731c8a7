"""Every label format gives the events that were written in it."""

import datetime
import json
import re
import subprocess
import sys
import zipfile
from pathlib import Path

import openpyxl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from harness import HarnessError
from harness.tables import (
    ALL_CLASSES,
    Events,
    LabelOptions,
    is_score_file,
    read_detections,
    read_durations,
    read_events,
    read_labels,
    read_score_file,
    read_tags,
    write_events,
    write_score_file,
)
from harness.tables.formats.raven import write_raven
from tests.tables.label_formats import FORMATS, RAVEN_HEADER, format_textgrid, write_workbook

times = st.integers(0, 4_000_000).map(lambda milliseconds: milliseconds / 1000)
plain_labels = st.sampled_from(["wren", "clip", "dog barking", "Mésange", "/m/0aaaa", "NA"])
odd_labels = st.text("abé鳥 =+-@',;\"\\1\t", min_size=1, max_size=8).map(str.strip).filter(bool)


def event_lists(labels, min_size=0):
    events = st.tuples(times, times, labels).map(lambda event: (*sorted(event[:2]), event[2]))
    return st.lists(events, min_size=min_size, max_size=4, unique_by=lambda event: event[:2])


def get_only_clip(events):
    (clip_events,) = events.by_clip().values()
    return sorted(clip_events)


@pytest.fixture
def write_file(tmp_path):
    def write(name, text):
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text, "utf-8")
        return tmp_path / name

    return write


@pytest.mark.parametrize("format_name", FORMATS)
@settings(max_examples=10)
@given(events=event_lists(plain_labels, min_size=1))
def test_read_labels_reads_every_format(tmp_path_factory, format_name, events):
    directory = tmp_path_factory.mktemp("format")
    path = FORMATS[format_name](directory, "a", events)
    for labels in (read_labels(path), read_labels(directory)):
        assert labels.clips in (("a",), ("a.wav",), ("audio/park/a.wav",))
        assert get_only_clip(labels.events) == sorted(events)
        assert not labels.is_model_output


WRITERS = {
    "desed": write_events,
    "audacity": lambda stream, events: write_events(stream, events, "audacity"),
    "raven": lambda stream, events: write_raven(stream, events, 8000),
}


@pytest.mark.parametrize("format_name", WRITERS)
@given(events=event_lists(odd_labels))
def test_writers_escape_formulas_and_round_trip(tmp_path_factory, format_name, events):
    path = tmp_path_factory.getbasetemp() / "written.txt"
    with path.open("w", encoding="utf-8", newline="") as stream:
        WRITERS[format_name](stream, Events.from_clips({"a.wav": events}))
    assert get_only_clip(read_events(path)) == sorted(events)
    if not any("\t" in label for *_, label in events):
        cells = path.read_text("utf-8").replace("\n", "\t").split("\t")
        assert not any(
            cell.lstrip('"').startswith(tuple("=+-@")) for cell in cells if '""' not in cell
        )


DOCUMENTED_EXAMPLES = re.findall(
    r"```(text|json)\n(.*?)```",
    (Path(__file__).parents[2] / "docs/tables.md").read_text("utf-8"),
    re.S,
)


@pytest.mark.parametrize(("suffix", "text"), DOCUMENTED_EXAMPLES, ids=lambda value: value[:12])
def test_read_labels_reads_documented_example(write_file, suffix, text):
    labels = read_labels(write_file(f"a.{suffix}", text))
    if labels.events is None:
        assert labels.tags == {"a.wav": ("wren", "owl")}
    else:
        assert get_only_clip(labels.events)[0] == (1, 2.5, "wren")


def test_score_file_escapes_class_names(tmp_path):
    classes = ("=1+1", "Label", "'-a")
    write_score_file(tmp_path / "a.tsv", classes, [[0.25, 0.5, 1]], [0, 1])
    assert (tmp_path / "a.tsv").read_text().startswith("onset\toffset\t'=1+1\t")
    assert read_score_file(tmp_path / "a.tsv")[0] == classes
    assert is_score_file(tmp_path / "a.tsv")
    with pytest.raises(HarnessError, match="holds frame scores"):
        read_labels(tmp_path / "a.tsv")


def test_read_labels_reads_real_annotation_files(real_data):
    def read(name):
        labels = read_labels(real_data / "annotations" / name)
        return get_only_clip(labels.events), labels.unknown.line.tolist()

    canary, _ = read("canary.audacity.txt")
    assert (len(canary), canary[1]) == (61, (0.7698181682, 1.1312740106, "call"))
    spinetail, _ = read("spinetail.audacity.txt")
    assert (len(spinetail), spinetail[0]) == (18, (0.101385, 0.36752, "SP"))
    birds, unknown_lines = read("birds.Table.1.selections.txt")
    assert (len(birds), birds[1][2], unknown_lines) == (9, "EATO", [11])
    assert read("empty.Table.1.selections.txt") == ([], [])
    assert read("annotation_column.selections.txt")[0][0][2] == "CSWA"


@pytest.mark.parametrize(
    "text",
    [
        "filename,start,end,label\na.wav,60.5,61.75,owl",
        "file,start_time,end_time,class\na.wav,60.5,61.75,owl",
        "filename,onset,duration,event_label\na.wav,60.5,1.25,owl",
        "filename,onset (ms),offset_ms,event_label\na.wav,60500,61750,owl",
        "filename,onset (mm:ss),offset,event_label\na.wav,01:00.5,0:01:01.75,owl",
        "filename,onset,offset,event_label\na.wav,60.5 s,61750ms,owl",
        "sound.files,selec,start,end,Species,Notes\na.wav,1,60.5,61.75,owl,faint",
        "onset_sample,offset_sample,onset_s,offset_s,label\n484000,494000,60.5,61.75,owl",
        "Start (s),End (s),Scientific name,Common name\n60.5,61.75,Strix aluco,owl",
        "Begin File,Begin Time (s),End Time (s),Annotation\na.wav,60.5,61.75,owl",
        "start,end,bird,snr\n60.5,61.75,owl,12",
        "a.wav,60.5,61.75,owl",
        "001\t60.5\t61.75\towl",
        "60,5;61,75;owl;",
        '"60.5"\t"61.75"\t"owl"',
        "\ufeff60,5\t61,75\towl\r\n\\\t100\t200\r\n\r\n",
        '60.5  61.75 "owl" 0.9',
        "```csv\n60.5,61.75,owl\n```",
        "Recording,May\n\nfile,start,end,label\na.wav,60.5,61.75,owl\n```",
        "start (ms)\tend (ms)\tlabel\n60,500.0\t61 750\towl",
        "start (ms);end (ms);label\n60.500,0;61\xa0750,0;owl",
        "file,start,end,owl,wren\na.wav,60.5,61.75,1.00e+00,0",
    ],
)
def test_read_events_accepts_column_spellings_and_time_formats(write_file, text):
    assert get_only_clip(read_events(write_file("a.csv", text))) == [(60.5, 61.75, "owl")]


def test_read_labels_uses_configured_columns_and_time_unit(write_file):
    path = write_file("a.csv", "Datei,von,bis,Art,label\na.wav,8000,12000,owl,x\n")
    columns = {"filename": "Datei", "onset": "von", "offset": "bis", "label": "art"}
    labels = read_labels(path, LabelOptions(columns, "8000 Hz"))
    assert labels.events.by_clip() == {"a.wav": [(1, 1.5, "owl")]}


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("0\t1\ta\n\\\t100\t200\n3\t2\tb\n", r"line 3.*ends before it starts"),
        ("\t1\ta\n2\t3\tb\n", "line 1: .*lacks an onset"),
        ("#DIV/0!\t1\ta\n2\t3\tb\n", "line 1: the onset '#DIV/0!' is not a time"),
        ('a.wav\t0\t1\t"a\nb"\n', "line 1: a quotation mark is unpaired"),
        ("filename,wren,owl\na,1,0\nb,NA,1\n", "line 3: the column wren has the value NA"),
        ("0,5,1,5,owl\n", "line 1: expected a start, an end and a label"),
        ("0\t1\ta\nsoon\t2\tb\n", "line 2: the onset 'soon' is not a time"),
        (f"{RAVEN_HEADER}\tBird\tCall\n1\tS\t1\t2\towl\thoot\n", r"Bird, Call.*label_column"),
        (f"{RAVEN_HEADER}\n1\tS\t1\t2\n", "no column of labels"),
        (
            f"{RAVEN_HEADER}\tBegin File\tSpecies\n1\tS\t1\t2\ta.wav\towl\n2\tS\t8\t9\tb.wav\towl",
            "no File Offset",
        ),
        ("filename,wren,owl\na,1,0\nb,1,1\nc,0,2\n", "line 4: the column owl has the value 2"),
        ("filename,duration\na,10\n", "no column of labels or times"),
    ],
)
def test_read_labels_rejects_invalid_file(write_file, text, message):
    with pytest.raises(HarnessError, match=rf"a\.txt.*{message}"):
        read_labels(write_file("a.txt", text))


@pytest.mark.parametrize(
    ("channel", "expected_labels", "expected_unknown"),
    [(None, ["both", "left", "right"], []), (2, ["both", "right"], [(3, 4, "left")])],
)
def test_raven_selection_in_other_channel_is_unknown(
    write_file, channel, expected_labels, expected_unknown
):
    rows = ["1\t1\t1\t2\tboth", "1\t2\t1\t2\tboth", "2\t1\t3\t4\tleft", "3\t2\t5\t6\tright"]
    header = "Selection\tChannel\tBegin Time (s)\tEnd Time (s)\tSpecies"
    path = write_file("a.txt", "\n".join([header, *rows]))
    labels = read_labels(path, LabelOptions(channel=channel))
    assert [label for *_, label in labels.events.by_clip()["a"]] == expected_labels
    assert labels.unknown.by_clip()["a"] == expected_unknown


def test_raven_unknown_selection_in_other_channel_masks_all_classes(write_file):
    header = "Selection\tChannel\tBegin Time (s)\tEnd Time (s)\tSpecies"
    path = write_file("a.txt", f"{header}\n1\t1\t3\t4\tunknown\n2\t2\t5\t6\towl")
    labels = read_labels(path, LabelOptions(channel=2))
    assert (3, 4, ALL_CLASSES) in labels.unknown.by_clip()["a"]


def test_raven_selection_in_two_views_is_one_event(write_file):
    rows = ['1\tWaveform 1\t1\t2\t"chip" call', '1\tSpectrogram 1\t1\t2\t"chip" call']
    path = write_file("a.txt", "\n".join([f"{RAVEN_HEADER}\tWho", *rows]))
    assert read_events(path).by_clip() == {"a": [(1, 2, '"chip" call')]}


def test_label_column_is_chosen_once_for_a_directory(write_file, tmp_path):
    header = f"{RAVEN_HEADER}\tSpecies\tQuality\n"
    write_file("a.txt", f"{header}1\tS\t1\t2\towl\t\n")
    write_file("b.txt", f"{header}1\tS\t3\t4\t\tfaint\n")
    labels = read_labels(tmp_path)
    assert labels.events.by_clip() == {"a": [(1, 2, "owl")], "b": []}
    assert labels.unknown.by_clip() == {"a": [], "b": [(3, 4, ALL_CLASSES)]}
    write_file("c.txt", f"{RAVEN_HEADER}\tQuality\n1\tS\t3\t4\tfaint\n")
    with pytest.raises(HarnessError, match=r"c\.txt.*Species, Quality"):
        read_labels(tmp_path)


def test_unknown_labels_are_stretches_in_truth_and_classes_in_detections(write_file):
    path = write_file("a.txt", "1\t2\tUnknown\n3\t3\tclick\n4\t5\t?\n")
    labels = read_labels(path)
    assert get_only_clip(labels.events) == [(3, 3, "click")]
    assert get_only_clip(labels.unknown) == [(1, 2, ALL_CLASSES), (4, 5, ALL_CLASSES)]
    assert read_detections(path).events.classes == ("?", "Unknown", "click")


def test_few_shot_unknown_applies_to_its_own_class(write_file):
    text = "Audiofilename,Starttime,Endtime,WREN,OWL\na.wav,1,2,POS,NEG\na.wav,7,8,UNK,POS\n"
    labels = read_labels(write_file("a.csv", text))
    assert get_only_clip(labels.events) == [(1, 2, "WREN"), (7, 8, "OWL")]
    assert get_only_clip(labels.unknown) == [(7, 8, "WREN")]
    assert labels.annotated == {"a.wav": ("WREN", "OWL")}


@pytest.mark.parametrize(
    "text",
    [
        'filename,event_labels\na,"Dog,Cat"\nb,Dog\nc,\n',
        "filename,event_labels\na,Dog;Cat\nb,Dog\nc,NA\nTotal,3\n",
        "file,label\na,Dog\nb,Dog\nc,\na,Cat\n",
        "file\ttags\na\t['Dog', 'Cat']\nb\t['Dog']\nc\t[]\n",
        "filename,Dog,Cat,fold,place\na,1,1,1,x\nb,1,0,2,y\nc,0,,3,z\nTotal,2,1\n",
        "filename;Dog;Cat\na;TRUE;TRUE\nb;TRUE;FALSE\nc;FALSE;FALSE\n",
    ],
)
def test_read_tags_accepts_every_layout(write_file, text):
    assert read_tags(write_file("w.csv", text)) == {"a": ("Dog", "Cat"), "b": ("Dog",), "c": ()}


def test_class_columns_keep_bracketed_class_names(write_file):
    path = write_file("w.csv", "filename,Owl (juvenile),Wren,Gain (dB)\na,1,0,12\nb,0,1,0\n")
    assert read_tags(path) == {"a": ("Owl (juvenile)",), "b": ("Wren",)}


def test_read_labels_reads_class_directories(write_file, tmp_path):
    for directory in ("wren", "-wren", "wren,owl", "Noise", "unlabelled"):
        write_file(f"{directory}/0.wav", "")
    assert read_tags(tmp_path) == {
        "wren/0.wav": ("wren",),
        "-wren/0.wav": (),
        "wren,owl/0.wav": ("wren", "owl"),
        "Noise/0.wav": ("Noise",),
    }


def test_textgrid_reads_all_tiers_or_the_configured_one(tmp_path):
    tiers = {"calls": [(1, 2, "wren")], "clicks": [(3, 3, "bât")], "notes": [(0, 9, "rain")]}
    path = tmp_path / "a.TextGrid"
    path.write_text(format_textgrid(tiers), "utf-16")  # as Praat saves text beyond ASCII
    assert get_only_clip(read_events(path)) == [(1, 2, "wren"), (3, 3, "bât")]
    assert read_labels(path, LabelOptions({"label": "Calls"})).classes == ("wren",)
    with pytest.raises(HarnessError, match=r"no tier 'call'\. Did you mean 'calls'"):
        read_labels(path, LabelOptions({"label": "call"}))


SHORT_TEXTGRID = (
    'File type = "ooTextFile"\nObject class = "TextGrid"\n\n0\n9\n<exists>\n2\n'
    '"IntervalTier"\n"calls"\n0\n9\n2\n0\n1\n""\n1\n9\n"wren"\n'
    '"TextTier"\n"clicks"\n0\n9\n1\n3\n"bat"\n'
)
LONG_TEXTGRID = format_textgrid({"calls": [(0, 1, ""), (1, 9, "wren")], "clicks": [(3, 3, "bat")]})


@pytest.mark.parametrize("text", [SHORT_TEXTGRID, LONG_TEXTGRID], ids=["short", "long"])
def test_textgrid_rejects_truncation_but_needs_no_final_newline(write_file, text):
    text = text.rstrip()
    events = read_events(write_file("a.TextGrid", text))
    assert get_only_clip(events) == [(1, 9, "wren"), (3, 3, "bat")]
    for length in range(len(text)):
        with pytest.raises(HarnessError, match=r"a\.TextGrid"):
            read_events(write_file("a.TextGrid", text[:length]))


def test_textgrid_rejects_negative_times(write_file):
    with pytest.raises(HarnessError, match="negative times"):
        read_events(write_file("a.TextGrid", format_textgrid({"calls": [(-1, 2, "wren")]})))


def test_read_labels_follows_symlinked_directories(tmp_path):
    for directory in ("labels", "card"):
        (tmp_path / directory).mkdir()
        (tmp_path / directory / "a.txt").write_text("1\t2\twren\n")
    (tmp_path / "labels/north").symlink_to(tmp_path / "card")
    (tmp_path / "card/loop").symlink_to(tmp_path / "labels")
    assert read_labels(tmp_path / "labels").clips == ("a", "north/a")


def test_label_studio_reads_json_min(write_file):
    regions = [{"start": 1, "end": 2, "channel": 0, "labels": ["wren"]}]
    records = [
        {"audio": "/data/upload/1/0d93a737-a.wav", "label": regions, "annotation_id": 1},
        {"audio": "b.wav", "annotation_id": 2},
        {"audio": "c.wav", "annotation_id": None},
    ]
    events = read_events(write_file("export.json", json.dumps(records)))
    assert events.by_clip() == {"a.wav": [(1, 2, "wren")], "b.wav": []}
    with pytest.raises(HarnessError, match="JSON-MIN export without regions"):
        read_events(write_file("export.json", json.dumps(records[1:])))


def test_label_studio_reads_only_submitted_annotations(write_file):
    def make_annotation(*labels, **flags):
        return {"result": [{"value": {"start": 1, "end": 2, "labels": labels}}], **flags}

    def make_task(url, *annotations):
        return {
            "data": {"audio": url},
            "annotations": annotations,
            "predictions": [make_annotation("x")],
        }

    tasks = [
        make_task("/data/upload/1/0d93a737-a.wav", make_annotation("wren", "owl")),
        make_task("/data/local-files/?d=site%201/b.wav", make_annotation()),
        make_task("c.wav", make_annotation("wren", was_cancelled=True)),
        make_task("d.wav", make_annotation("wren"), make_annotation("owl", ground_truth=True)),
    ]
    labels = read_labels(write_file("export.json", json.dumps(tasks)))
    assert labels.events.by_clip() == {
        "a.wav": [(1, 2, "owl"), (1, 2, "wren")],
        "site 1/b.wav": [],
        "d.wav": [(1, 2, "owl")],
    }
    assert labels.unknown.by_clip()["site 1/b.wav"] == [(1, 2, ALL_CLASSES)]
    conflict = [make_task("d.wav", make_annotation("wren"), make_annotation("owl"))]
    with pytest.raises(HarnessError, match="several annotations that differ"):
        read_labels(write_file("export.json", json.dumps(conflict)))


def test_workbook_with_row_past_excel_limit_is_rejected(tmp_path):
    path = write_workbook(tmp_path / "a.xlsx", {"a": [["Start", "End", "Label"], [1, 2, "owl"]]})
    with zipfile.ZipFile(path) as archive:
        members = {name: archive.read(name) for name in archive.namelist()}
    with zipfile.ZipFile(path, "w") as archive:
        for name, content in members.items():
            archive.writestr(name, content.replace(b'<row r="2"', b'<row r="2000000"'))
    with pytest.raises(HarnessError, match="rows; the limit is 1,048,576"):
        read_labels(path)


def test_workbook_reads_time_cells_and_every_label_sheet(tmp_path):
    header = ["File", "Start", "End", "Species"]
    start, end = datetime.time(0, 1, 0, 500_000), datetime.timedelta(seconds=62)
    sheets = {
        "About": [["Spring survey"]],
        "North": [
            ["North site"],
            [],
            header,
            ["a.wav", start, end, "owl"],
            ["Total", None, None, 1],
        ],
        "South": [header, [7, 1, 2.5, "wren"]],
        "Lengths": [["filename", "duration"], ["a.wav", 90]],
    }
    path = write_workbook(tmp_path / "labels.xlsx", sheets)
    assert read_events(path).by_clip() == {"a.wav": [(60.5, 62, "owl")], "7": [(1, 2.5, "wren")]}
    assert read_durations(path) == {"a.wav": 90}
    workbook = openpyxl.load_workbook(path)
    workbook["South"]["C2"] = 0
    workbook.save(path)
    with pytest.raises(HarnessError, match=r"labels\.xlsx\[South\], line 2: .*ends before"):
        read_events(path)


@pytest.mark.parametrize("name", ["a.xlsx", "a.xls", "a.TextGrid", "a.json"])
def test_read_labels_names_corrupt_file(write_file, name):
    with pytest.raises(HarnessError, match=name):
        read_labels(write_file(name, "PK{ corrupt"))


def test_directory_separates_truth_from_model_output(write_file, tmp_path):
    write_file("site/a.Table.1.selections.txt", f"{RAVEN_HEADER}\tSpecies\n1\tS\t1\t2\twren\n")
    write_file("site/a.detections.txt", "3\t4\towl\n")
    write_file("README.txt", "Recorded in spring, at dawn, by hand.")
    assert read_labels(tmp_path).events.by_clip() == {"site/a": [(1, 2, "wren")]}
    detections = read_detections(tmp_path)
    assert detections.events.by_clip() == {"site/a": [(3, 4, "owl")]}
    assert detections.is_model_output


def test_read_detections_reads_predict_json(write_file):
    detection = {"onset": 1, "offset": 2, "event_label": "owl", "confidence": 0.75}
    content = {"model": {}, "files": {"a.wav": [detection], "b.wav": []}}
    labels = read_detections(write_file("out.json", json.dumps(content)))
    assert labels.events.by_clip() == {"a.wav": [(1, 2, "owl")], "b.wav": []}
    assert (labels.events.confidence.tolist(), labels.is_model_output) == ([0.75], True)


def test_tables_import_no_optional_library():
    libraries = "{'torch', 'pandas', 'openpyxl', 'praatio', 'pydantic'}"
    code = f"import sys, harness.tables; assert not {libraries} & set(sys.modules)"
    subprocess.run([sys.executable, "-c", code], check=True)


@pytest.mark.parametrize("name", ["labels.csv", "north/a.txt"])
def test_read_labels_rejects_unknown_format_before_class_directories(tmp_path, name):
    for site in ("north", "south"):
        (tmp_path / site).mkdir()
        (tmp_path / site / "a.wav").touch()
    (tmp_path / "README.txt").write_text("Recorded in spring.")
    assert read_labels(tmp_path).tags == {"north/a.wav": ("north",), "south/a.wav": ("south",)}
    (tmp_path / name).write_text("first owl at dawn\n")
    with pytest.raises(HarnessError, match=f"{name} needs a header line"):
        read_labels(tmp_path)


@pytest.mark.parametrize("line_end", ["\r", "\r\n"])
@pytest.mark.parametrize("text", [SHORT_TEXTGRID, LONG_TEXTGRID], ids=["short", "long"])
def test_textgrid_reads_any_line_end(tmp_path, text, line_end):
    path = tmp_path / "a.TextGrid"
    path.write_text(text, newline=line_end)
    assert get_only_clip(read_events(path)) == [(1, 9, "wren"), (3, 3, "bat")]


def test_tables_that_differ_only_in_rejected_rows_are_not_copies(tmp_path):
    text = "filename,onset,offset,label,verdict\na,1,2,owl,yes\n"
    (tmp_path / "first.csv").write_text(text)
    (tmp_path / "second.csv").write_text(f"{text}a,3,4,owl,no\n")
    with pytest.raises(HarnessError, match="they differ"):
        read_labels(tmp_path)


def test_nocall_is_no_tag_in_any_letter_case(write_file):
    assert read_labels(write_file("a.csv", "filename,tags\na,NoCall\n")).tags == {"a": ()}
