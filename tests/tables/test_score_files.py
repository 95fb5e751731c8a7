import numpy as np
import pytest

from harness import HarnessError
from harness.tables import read_score_file, write_score_file

CLEAN = "onset\toffset\tNA\t001\n0\t0.5\t0.25\t1e-3\n0.5\t1\t0.75\t-inf\n"


@pytest.mark.parametrize(
    "text",
    [
        CLEAN,
        CLEAN.replace("\n", "\tnote\n", 2),
        "\ufeffScores\r\n" + CLEAN.replace("\n", "\r\n\r\n"),
        CLEAN.replace("\t", ";").replace(".", ","),
        CLEAN.replace("\n", "\t\n") + "\t\t\t\n",
        ',Offset,NA,"001",ONSET\n0,0.5,0.25,0.001,0\n1,1,"0.75",-inf,0.5\n',
    ],
)
def test_read_score_file_accepts_csv_dialects(tmp_path, text):
    (tmp_path / "a.tsv").write_bytes(text.encode())
    classes, values, boundaries = read_score_file(tmp_path / "a.tsv")
    assert classes == ("NA", "001")
    assert values.tolist() == [[0.25, 0.001], [0.75, -np.inf]]
    assert boundaries.tolist() == [0, 0.5, 1]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (CLEAN + "1\t1.5\t0.1\n", "line 4: a time or a score is missing"),
        (CLEAN + "1\t1.5\t0.1\tnan\n", "line 4: the 001 'nan'"),
        (CLEAN + "1.5\t2\t0\t0\n", "line 4: .*without gaps"),
        (CLEAN + "1\t1\t0\t0\n", "line 4: .*onset < offset"),
        ("onset\toffset\tDog\tCat\n0\t1\t0\tnan\n", "line 2: the Cat 'nan'"),
        (CLEAN.replace("001", "NA"), "two columns are named 'NA'"),
        ("onset\toffset\n0\t1\n", "no column of scores"),
    ],
)
def test_read_score_file_error_names_line(tmp_path, text, message):
    (tmp_path / "a.tsv").write_text(text)
    with pytest.raises(HarnessError, match=message):
        read_score_file(tmp_path / "a.tsv")


@pytest.mark.parametrize("frames", [0, 1, 5000])
def test_score_file_round_trip_is_exact(tmp_path, frames):
    values = np.random.default_rng(0).random((frames, 2), dtype=np.float32) ** 20
    boundaries, classes = np.arange(frames + 1) * 0.064, ("Dog, big", 'a "b"')
    write_score_file(tmp_path / "a.tsv", classes, values, boundaries)
    read = read_score_file(tmp_path / "a.tsv")
    assert read[0] == classes
    assert np.array_equal(read[1], values)
    assert np.array_equal(read[2], boundaries)


def test_write_score_file_rejects_class_named_like_time_column(tmp_path):
    with pytest.raises(HarnessError, match="'onset'"):
        write_score_file(tmp_path / "a.tsv", ["onset"], [[0.5]], [0, 1])
