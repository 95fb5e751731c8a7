import unicodedata

import pytest
from hypothesis import given
from hypothesis import strategies as st

from harness.tables.file_names import list_clip_names
from harness.tables.names import find_classes, find_clips, get_spelling_key

stems = st.text("abé1._ -", min_size=1, max_size=6).filter(lambda stem: stem.strip("."))


@given(stem=stems, prefix=st.sampled_from(["", "./", "site/", "C:\\data\\site\\"]))
def test_find_clips_ignores_case_unicode_form_extension_and_leading_directories(stem, prefix):
    name = unicodedata.normalize("NFD", prefix + stem).upper()
    known = ["other.wav", f"site/{stem}.wav"]
    for extension in ("", ".WAV", ".flac"):
        assert find_clips([name + extension], known).tolist() == [1]


@pytest.mark.parametrize(
    ("names", "known", "expected"),
    [
        (["site2/a.wav"], ["site1/a.wav"], [-1]),
        (["a.wav"], ["site1/a.wav", "site2/a.wav"], [-1]),
        (["site1/a", "site2/a"], ["a.wav"], [-1, -1]),
        (["a", "a.wav"], ["a.wav"], [-1, 0]),
        (["a.flac", "A.wav"], ["a.wav", "a.flac", "A.wav"], [1, 2]),
        (["take1.2"], ["take1.wav"], [-1]),
    ],
)
def test_find_clips_is_one_to_one(names, known, expected):
    assert find_clips(names, known).tolist() == expected


def test_find_classes_ignores_only_unicode_form():
    assert find_classes(["e\u0301", "dog"], ["Dog", "\xe9"]).tolist() == [1, -1]
    assert get_spelling_key("Dog bark") == get_spelling_key("DOG_BARK")


@pytest.mark.parametrize(
    ("path", "expected"),
    [
        ("site/a.Table.1.selections.txt", "site/a"),
        ("a.BirdNET.selection.table.txt", "a"),
        ("a.detections.selections.txt", "a"),
        ("r6_labels.txt", "r6"),
        ("a.wav.csv", "a.wav"),
        ("take1.2.txt", "take1.2"),
        ("r1_2.txt", "r1_2"),
        ("labels.txt", "labels"),
    ],
)
def test_list_clip_names_drops_only_label_endings(path, expected):
    assert list_clip_names(path)[-1] == expected
