import io

import pytest
from hypothesis import given
from hypothesis import strategies as st

from harness import HarnessError
from harness.scoring import Truth
from harness.tables import (
    Events,
    read_durations,
    read_events,
    read_groups,
    read_score_file,
    read_tags,
    write_events,
)
from harness.tables.parsing import limits

HEADER = "filename\tonset\toffset\tevent_label\n"
CLEAN = HEADER + "001\t0.5\t1.25\tNA\n001\t2\t3\tNone\nNA\t\t\t\ncafé.wav\t0.0\t9.971\tÉté\n"
EVENTS = {"001": [(0.5, 1.25, "NA"), (2, 3, "None")], "NA": [], "café.wav": [(0, 9.971, "Été")]}


def map_rows(change):
    return "".join("\t".join(change(line.split("\t"))) + "\n" for line in CLEAN.splitlines())


@pytest.fixture
def write_table(tmp_path):
    def write(contents):
        path = tmp_path / "table.tsv"
        path.write_bytes(contents if isinstance(contents, bytes) else contents.encode())
        return path

    return write


DIALECTS = {
    "clean": CLEAN,
    "byte-order mark": "\ufeff" + CLEAN,
    "CRLF": CLEAN.replace("\n", "\r\n"),
    "CR": CLEAN.replace("\n", "\r"),
    "commas": CLEAN.replace("\t", ","),
    "commas and spaces": CLEAN.replace("\t", " , "),
    "decimal commas": CLEAN.replace("\t", ";").replace(".", ",").replace(",wav", ".wav"),
    "header case": CLEAN.replace(HEADER, "FileName\tONSET\t Offset \tEvent label\n"),
    "column order": map_rows(lambda cells: cells[::-1]),
    "extra columns": map_rows(lambda cells: ["x", *cells, "a, b; c", ""]),
    "quotes": map_rows(lambda cells: [f'"{cell}"' for cell in cells]),
    "empty rows": CLEAN.replace("\n", "\n\n\t\t\t\n"),
    "title": 'sep=\t\nLabels, "final; 2021\n\n' + CLEAN,
    "short bare row": CLEAN.replace("NA\t\t\t", "NA"),
    "bare row from R": CLEAN.replace("NA\t\t\t", "NA\tNA\tNA\tNA"),
    "total row": CLEAN + "Total\t\t\t3\n",
    "units in brackets": CLEAN.replace("onset\toffset", "Onset (s)\tOffset [sec]"),
    "no final newline": CLEAN.rstrip(),
    "joined tables": CLEAN.replace("café", HEADER + "café"),
    "joined with marks": CLEAN.replace("café", "\ufeff" + HEADER + "café"),
}


@pytest.mark.parametrize("dialect", DIALECTS)
def test_read_events_accepts_csv_dialects(write_table, dialect):
    assert read_events(write_table(DIALECTS[dialect])).by_clip() == EVENTS


@pytest.mark.parametrize(
    ("row", "message"),
    [
        ("a\t2\t1\tDog", "ends before it starts"),
        ("a\t-1\t1\tDog", "negative"),
        ("a\t\t1\tDog", "lacks an onset"),
        ("a\t\t\tDog", "lacks an onset"),
        ("a\t0\tinf\tDog", "not in seconds"),
        ("a\t1700000000\t1700000001\tDog", "not in seconds"),
        ("a\t0\t1\t", "has no label"),
        ("\t0\t1\tDog", "filename is missing"),
        ("a\t0:61\t99\tDog", "'0:61' is not a time"),
        ("a\t1_0\t20\tDog", "not a time"),
        ("a\t1,234\t2000\tDog", "one decimal mark"),
        ("a\t0\t1\tDog\tbark", "5 cells"),
        ('a\t0\t1\t"Dog\nb\t0\t1\tCat', "quotation mark"),
    ],
)
def test_read_events_error_names_file_and_line(write_table, row, message):
    with pytest.raises(HarnessError, match=rf"table\.tsv, line 5: .*{message}"):
        read_events(write_table(f"Title\n{HEADER}a\t0.5\t1\tDog\n\n{row}\n"))


def test_read_events_rejects_ambiguous_comma(write_table):
    text = HEADER + "a\t1,200\t1,250\tDog\n"
    with pytest.raises(HarnessError, match=r"line 2: .*could be 1\.200 or 1200"):
        read_events(write_table(text))
    assert read_events(write_table(text + "a\t0,5\t1\tDog\n")).onset.tolist() == [1.2, 0.5]
    assert read_events(write_table(text.replace("\t", ";"))).onset.tolist() == [1.2]


def test_truth_rejects_milliseconds_with_file_and_line(write_table):
    with pytest.raises(HarnessError, match=r"table\.tsv, line 2: .*milliseconds"):
        Truth(read_events(write_table(HEADER + "a\t500\t1250\tDog\n")), {"a": 10})


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16", "utf-16-le"])
def test_read_events_rejects_other_encodings(write_table, encoding):
    with pytest.raises(HarnessError, match="Save it again as UTF-8"):
        read_events(write_table(CLEAN.encode(encoding)))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "is empty"),
        ("Datei,von,bis,Art\n", "Found: 'Datei', 'von'"),
        ("filename,von,bis,label\na,0.5,1,Dog\n", "seems to hold event times"),
        ("filename,onset,label\na,0.5,Dog\n", "no offset column"),
        ("filename,onset (samples),offset (samples),label\na,0,9,Dog\n", "set `time_unit`"),
        ("filename,onset,offset,event_label,Onset\n", "both 'onset' and 'Onset'"),
    ],
)
def test_read_events_rejects_invalid_header(write_table, text, message):
    with pytest.raises(HarnessError, match=message):
        read_events(write_table(text))


@pytest.mark.parametrize("limit", ["MAX_BYTES", "MAX_ROWS", "MAX_CLASSES"])
def test_read_events_enforces_limits(write_table, monkeypatch, limit):
    monkeypatch.setattr(limits, limit, 2)
    with pytest.raises(HarnessError, match="the limit is 2"):
        read_events(write_table(CLEAN))


def test_read_tags_joins_rows_of_one_clip(write_table):
    text = 'filename,event_labels\na,"Dog, NA"\nb,\na,"Cat,Dog"\n'
    assert read_tags(write_table(text)) == {"a": ("Dog", "NA", "Cat"), "b": ()}
    with pytest.raises(HarnessError, match=r"line 2: .*Put quotes"):
        read_tags(write_table(text.replace('"', "")))


def test_read_durations_and_groups_share_one_table(write_table):
    path = write_table("Site;Filename;Duration\n01;a;9,5\n01;a;9,5\nNA;b;10\n")
    assert read_durations(path) == {"a": 9.5, "b": 10}
    assert read_groups(path, "site") == {"a": "01", "b": "NA"}


@pytest.mark.parametrize(
    ("row", "message"), [("a,9", "9.0 here, but 10.0"), ("b,0", "not between"), ("b,", "missing")]
)
def test_read_durations_rejects_invalid_row(write_table, row, message):
    with pytest.raises(HarnessError, match=f"line 3: .*{message}"):
        read_durations(write_table(f"filename,duration\na,10\n{row}\n"))


def test_write_events_uses_desed_format():
    stream = io.StringIO()
    write_events(stream, Events.from_clips({"a": [(0.1 + 0.2, 1, "Dog")], "b": []}))
    assert stream.getvalue() == HEADER + "a\t0.30000000000000004\t1.0\tDog\nb\t\t\t\n"


names = st.text("aé0 \t,;\"$\\\n=+-@'", min_size=1, max_size=6).map(str.strip).filter(bool)
events = st.tuples(st.floats(0, 1e4), st.floats(0, 1e4), names).map(
    lambda event: (*sorted(event[:2]), event[2])
)


@given(clips=st.dictionaries(names, st.lists(events, max_size=3), max_size=3))
def test_write_events_round_trip_is_exact(tmp_path_factory, clips):
    path = tmp_path_factory.getbasetemp() / "written.tsv"
    write_events(path, Events.from_clips(clips))
    assert read_events(path).by_clip() == clips


PIECES = ["\t", "\t", "\n", "\n", ",", ";", '"', "1", "2.5", "-", "e9", "nan", "inf", "a", " ", "٣"]


@pytest.mark.parametrize(
    ("reader", "header"),
    [
        (read_events, HEADER),
        (read_tags, "filename\tevent_labels\n"),
        (read_durations, "filename\tduration\n"),
        (read_score_file, "onset\toffset\tDog\n"),
    ],
)
@given(pieces=st.lists(st.sampled_from(PIECES), max_size=20))
def test_readers_accept_any_text_or_name_the_file(tmp_path_factory, reader, header, pieces):
    path = tmp_path_factory.getbasetemp() / "garbled.tsv"
    path.write_text(header + "".join(pieces), encoding="utf-8")
    try:
        reader(path)
    except HarnessError as error:
        assert "garbled.tsv" in str(error)
