"""`score` and `compare` on the files that annotation tools and other systems write."""

import json

import pytest

RAVEN_HEADER = "Selection\tView\tChannel\tBegin Time (s)\tEnd Time (s)\tSpecies\tCall\n"
DESED_HEADER = "filename\tonset\toffset\tevent_label\n"
AUDIOSET_HEADER = "segment_id\tstart_time_seconds\tend_time_seconds\tlabel\n"
WREN = "1.0\t2.0\twren\n"


@pytest.fixture
def run_on_files(tmp_path, monkeypatch, run_command):
    monkeypatch.chdir(tmp_path)

    def run_on_files(command, files):
        for name, text in files.items():
            (tmp_path / name).parent.mkdir(exist_ok=True)
            (tmp_path / name).write_text(text, "utf-8")
        return json.loads(run_command(*command.split(), "--json").out)

    return run_on_files


CASES = {
    "raven_and_audacity": (
        {
            "a.Table.1.selections.txt": f"{RAVEN_HEADER}1\tSpectrogram 1\t1\t1\t2\twren\tsong\n",
            "a.detections.txt": WREN,
        },
        1,
    ),
    "single_files_with_other_names": ({"checked.txt": WREN, "birdnet.txt": WREN}, 1),
    "headerless": (
        {
            "truth.txt": "audio/park/a.wav\tpark\t1\t2\tdog\naudio/park/a.wav\tpark\t5\t6\tdog\n",
            "events.txt": "audio/park/a.wav\t1.0\t2.0\tdog\n",
        },
        2 / 3,
    ),
    "audioset_strong": (
        {
            "truth.tsv": f"{AUDIOSET_HEADER}-abc_30000\t1.0\t2.0\t/m/0bt9lr\n",
            "events.tsv": f"{DESED_HEADER}-abc_30000.wav\t1.0\t2.0\t/m/0bt9lr\n",
        },
        1,
    ),
    "directories": (
        {
            "truth/a.txt": WREN,
            "truth/b.txt": "",
            "found/a.detections.txt": WREN,
            "found/b.detections.txt": WREN,
        },
        2 / 3,
    ),
    "unknown_spans": (
        {
            "a.txt": f"{WREN}4\t5\t\n7\t8\tunknown\n",
            "found.txt": f"{WREN}4\t5.1\twren\n7\t8\twren\n",
        },
        1,
    ),
}


@pytest.mark.parametrize(("files", "expected"), CASES.values(), ids=CASES)
def test_score_and_compare_accept_label_format(run_on_files, files, expected):
    truth, events = dict.fromkeys(name.partition("/")[0] for name in files)
    assert run_on_files(f"score --truth {truth} --events {events}", files)["event_f1"] == expected
    result = run_on_files(f"compare {events} {events} --truth {truth} --resamples 2", {})
    assert result["comparisons"][0]["metrics"]["event_f1"]["b"] == expected


def test_score_selects_label_column(run_on_files):
    files = {**CASES["raven_and_audacity"][0], "a.detections.txt": "1\t2\tsong\n"}
    command = "score --truth a.Table.1.selections.txt --events a.detections.txt --label-column Call"
    assert run_on_files(command, files)["event_f1"] == 1


def test_score_counts_missed_point_label(run_on_files):
    hum = "a.wav\t5.0\t6.0\thum\n"
    files = {
        "truth.tsv": f"{DESED_HEADER}a.wav\t2.5\t2.5\tclick\n{hum}",
        "durations.tsv": "filename\tduration\na.wav\t10\n",
        "points/0.5.tsv": DESED_HEADER + hum,
    }
    inputs = "--events points/0.5.tsv --operating-points points"
    scores = run_on_files(f"score --truth truth.tsv --durations durations.tsv {inputs}", files)
    assert (scores["intersection_f1"], scores["psds1"], scores["psds2"]) == (0.5, 0, 0)


def test_score_skips_total_row_and_accepts_detected_tags(run_on_files):
    files = {
        "weak.csv": "filename,event_labels\na.wav,Dog\nb.wav,Cat\nTotal,2\n",
        "events.csv": "filename,onset,offset,event_label\na.wav,1,2,Dog\nb.wav,1,2,Cat\n",
    }
    for detections in files:
        assert run_on_files(f"score --truth weak.csv --events {detections}", files) == {"tag_f1": 1}
    with pytest.raises(SystemExit, match="only tags"):
        run_on_files("score --truth events.csv --events weak.csv", {})


@pytest.mark.parametrize(
    "labels", [f"{DESED_HEADER}a.wav\t1\t2\tDog\n", "filename\tevent_labels\na.wav\tDog\n"]
)
def test_score_rejects_truncated_score_file(run_on_files, labels):
    files = {
        "truth.tsv": labels,
        "durations.tsv": "filename\tduration\na.wav\t10\n",
        "scores/a.tsv": "onset\toffset\tDog\n0\t1\t0.1\n1\t2\t0.9\n2\t2.5\t0.1\n",
    }
    with pytest.raises(SystemExit, match=r"lasts 10 s, but its scores run from 0 to 2\.5 s"):
        run_on_files("score --truth truth.tsv --durations durations.tsv --scores scores", files)


def test_score_rejects_label_after_clip_end(run_on_files):
    files = {
        "truth.tsv": f"{DESED_HEADER}a.wav\t12\t13\tDog\n",
        "durations.tsv": "filename\tduration\na.wav\t10\n",
    }
    with pytest.raises(SystemExit, match=r"truth\.tsv, line 2"):
        run_on_files("score --truth truth.tsv --durations durations.tsv --events truth.tsv", files)


@pytest.mark.parametrize("output", ["--operating-points points", "--events truth.tsv"])
@pytest.mark.parametrize("duration", [10_000, 160_000])
def test_score_rejects_durations_in_other_units(run_on_files, output, duration):
    table = f"{DESED_HEADER}a.wav\t1\t2\tDog\na.wav\t8\t10\tDog\n"
    durations = f"filename\tduration\na.wav\t{duration}\n"
    files = {"truth.tsv": table, "points/a.tsv": table, "d.tsv": durations}
    with pytest.raises(SystemExit, match="milliseconds"):
        run_on_files(f"score --truth truth.tsv --durations d.tsv {output}", files)


@pytest.mark.parametrize(
    ("name", "text"),
    [("b.tab", WREN), ("b", WREN), ("b.dat", f"onset\toffset\tlabel\n{WREN}"), ("b.txt", WREN)],
)
def test_score_reads_every_file_of_detections(run_on_files, name, text):
    truth = f"{DESED_HEADER}a.wav\t{WREN}b.wav\t{WREN}"
    files = {"truth.tsv": truth, "out/a.txt": "1\t2\twren\tconfidence=0.5\n", f"out/{name}": text}
    assert run_on_files("score --truth truth.tsv --events out", files)["event_f1"] == 1


def test_score_stops_on_unreadable_truth_of_an_unknown_recording(run_on_files):
    files = {"truth/a.txt": WREN, "truth/b.txt": "von;bis;Art\n1;2;wren\n", "a.txt": WREN}
    with pytest.raises(SystemExit, match=r"b\.txt needs a header"):
        run_on_files("score --truth truth --events a.txt", files)
