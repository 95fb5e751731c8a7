"""Cells and exports that annotation tools and spreadsheets write in surprising ways."""

import json

import openpyxl
import pytest

from harness import HarnessError
from harness.tables import LabelOptions, read_labels
from harness.tables.names import find_clips

HEADER = ["File", "Start", "End", "Species"]


def write_text(directory, text, name="a.csv"):
    (directory / name).write_text(text, "utf-8")
    return directory / name


def write_workbook(directory, rows, time_format="General", merged_range=None):
    sheet = openpyxl.Workbook().active
    for row in rows:
        sheet.append(row)
    sheet["B2"].number_format = sheet["C2"].number_format = time_format
    if merged_range:
        sheet.merge_cells(merged_range)
    sheet.parent.save(directory / "l.xlsx")
    return directory / "l.xlsx"


def write_export(directory, *values):
    result = [{"value": value} for value in values]
    task = {"data": {"audio": "/data/upload/1/0d93a737-a.wav"}, "annotations": [{"result": result}]}
    return write_text(directory, json.dumps([task]), "export.json")


def read_rows(path, **options):
    return list(map(tuple, read_labels(path, LabelOptions(**options)).events))


@pytest.mark.parametrize("note", ['"', '"chip', 'chip"', '5" call', '"chip" call'])
def test_raven_quotation_mark_joins_no_rows(tmp_path, note):
    notes = ["far", note, "", note, 'x"']
    rows = "".join(f"{n}\t{n}.5\twren\t{text}\n" for n, text in enumerate(notes))
    path = write_text(tmp_path, f"Begin Time (s)\tEnd Time (s)\tSpecies\tNotes\n{rows}", "a.txt")
    assert len(read_rows(path)) == 5


@pytest.mark.parametrize(
    ("time_format", "units_per_day"),
    [("h:mm", 1440), ("hh:mm", 1440), ("mm:ss.0", 86400), ("[h]:mm:ss", 86400)],
)
def test_workbook_times_are_read_as_displayed(tmp_path, time_format, units_per_day):
    rows = [HEADER, ["a.wav", 65 / units_per_day, 70 / units_per_day, "wren"]]
    assert read_rows(write_workbook(tmp_path, rows, time_format)) == [(65, 70, "wren")]


def test_workbook_merged_cell_applies_to_its_rows(tmp_path):
    rows = [["File", "Species"], ["a.wav", "wren"], ["b.wav"], ["c.wav"]]
    path = write_workbook(tmp_path, rows, merged_range="B2:B3")
    assert read_labels(path).tags == {"a.wav": ("wren",), "b.wav": ("wren",), "c.wav": ()}
    rows = [HEADER, ["a.wav", 1, 2, "wren"], [None, 3, 4, "owl"]]
    assert len(read_rows(write_workbook(tmp_path, rows, merged_range="A2:A3"))) == 2


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        ([HEADER, ["a.wav", 1, 2, "#N/A"]], "line 2: the Species is the spreadsheet error #N/A"),
        ([HEADER, ["#REF!", 1, 2, "owl"]], "line 2: the File is the spreadsheet error #REF!"),
        ([["File", "Tags"], ["a.wav", "#VALUE!"]], "spreadsheet error #VALUE!"),
        ([["File", "wren", "owl"], ["a.wav", 1, "=1*1"]], "cell C2: the formula has no saved"),
    ],
)
def test_workbook_error_or_unsaved_formula_is_rejected(tmp_path, rows, message):
    with pytest.raises(HarnessError, match=message):
        read_labels(write_workbook(tmp_path, rows))


def test_label_studio_choices_and_taxonomy_give_classes(tmp_path):
    span = {"start": 1.0, "end": 2.5}
    for choice in ({"choices": ["Question"]}, {"taxonomy": [["Speech", "Question"]]}):
        path = write_export(tmp_path, {**span, "labels": ["Segment"]}, {**span, **choice})
        assert read_rows(path) == [(1, 2.5, "Question")]
    path = write_export(tmp_path, {**span, "labels": ["wren"]}, {**span, "choices": ["loud"]})
    with pytest.raises(HarnessError, match="`labels` or `choices`"):
        read_labels(path)
    assert read_rows(path, columns={"label": "labels"}) == [(1, 2.5, "wren")]
    path = write_export(tmp_path, {"taxonomy": [["Bird", "wren"]]})
    assert read_labels(path).tags == {"a.wav": ("wren",)}


def test_uploaded_name_matches_its_original():
    originals = ["pond 1.wav", "x/creek (1).wav", "Tom's, é #2.wav", "a b.wav", "a_b.wav"]
    uploads = ["pond_1.wav", "creek_1.wav", "Toms_é_2.wav", "a b.wav", "a_b.wav"]
    assert find_clips(uploads, originals).tolist() == [0, 1, 2, 3, 4]
    assert find_clips(originals, uploads).tolist() == [0, 1, 2, 3, 4]


def test_textgrid_time_may_have_an_exponent(tmp_path):
    text = (
        'File type = "ooTextFile"\nObject class = "TextGrid"\n\nxmin = 0\nxmax = 3\n'
        'tiers? <exists>\nsize = 1\nitem []:\nitem [1]:\nclass = "IntervalTier"\nname = "calls"\n'
        "xmin = 0\nxmax = 3\nintervals: size = 1\n"
        'intervals [1]:\nxmin = 6.25e-05\nxmax = 3\ntext = "wren"\n'
    )
    assert read_rows(write_text(tmp_path, text, "a.TextGrid")) == [(6.25e-05, 3, "wren")]


@pytest.mark.parametrize(
    "text",
    [
        "name,start_seconds,stop_seconds\nhum,1,2\nclick,,\ntrill,,0.0\nbuzz,nan,nan\n",
        "Begin Time (s),End Time (s),Common Name\n0,3,nocall\n1,2,hum\n",
        "start,stop,sound,source\n1,2,hum,recordings/a.wav\n",
    ],
)
def test_rows_and_columns_without_events_give_no_class(tmp_path, text):
    assert read_rows(write_text(tmp_path, text)) == [(1, 2, "hum")]


def test_exact_name_chooses_between_twin_columns(tmp_path):
    path = write_text(tmp_path, "start,end,Call type,call_type\n1,2,,bark\n")
    assert read_rows(path, columns={"label": "call_type"}) == [(1, 2, "bark")]


@pytest.mark.parametrize(
    ("cell", "expected"),
    [
        ("Baby cry, infant cry", ("Baby cry, infant cry",)),
        ("Speech,Chicken, rooster", ("Speech", "Chicken, rooster")),
        ("Speech; Bee, wasp, etc.", ("Speech", "Bee, wasp, etc.")),
        ("['Chicken, rooster', 'other']", ("Chicken, rooster", "other")),
        ("Dog, cat", ("Dog", "cat")),
        ("wren, noise", ("wren", "noise")),
        ("nocall", ()),
    ],
)
def test_tag_cell_keeps_names_with_commas(tmp_path, cell, expected):
    path = write_text(tmp_path, f"filename\ttags\na\t{cell}\nb\tDog\n")
    assert read_labels(path).tags["a"] == expected
