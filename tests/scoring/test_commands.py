import json
import subprocess
import sys

import pytest

from harness import scoring
from harness.scoring import Output, Truth, evaluate
from harness.tables import write_events
from harness_plugins.metrics import METRICS


@pytest.fixture
def case(random_case, tmp_path, monkeypatch):
    """A random case, saved in the working directory."""
    monkeypatch.chdir(tmp_path)
    case = random_case(0, clips=12, distinct_scores=100)
    write_events("truth.tsv", case.truth.events)
    write_events("events.tsv", case.scores.detect(0.6))
    rows = [f"{clip},{s},site{i % 4}" for i, (clip, s) in enumerate(case.durations.items())]
    (tmp_path / "durations.csv").write_text("\n".join(["filename,duration,site", *rows]))
    for directory in ("scores", "points"):
        (tmp_path / directory).mkdir()
    scores = case.scores
    for clip, *contents in zip(scores.clips, scores.values, scores.boundaries, strict=True):
        scoring.write_score_file(f"scores/{clip[:-4]}.tsv", scores.classes, *contents)
    for threshold in (0.4, 0.8):
        write_events(f"points/{threshold}.tsv", scores.detect(threshold))
    return case


@pytest.fixture
def run_json(case, run_command):
    return lambda command: json.loads(run_command(*command.split(), "--json").out)


def save_run(directory, truth, rows):
    directory.mkdir()
    entries = []
    for name, outputs in rows.items():
        entries.append({"name": name, "scored": []})
        for output in outputs:
            file = f"{len(list(directory.iterdir()))}.npz"
            scoring.save_scored(directory / file, truth, output)
            entries[-1]["scored"].append(file)
    metrics = {"f1": {"name": "segment_f1", "options": {"seconds": 0.5}}}
    results = {"format": 1, "metrics": metrics, "rows": entries}
    (directory / "results.json").write_text(json.dumps(results))


LABELS = "--truth truth.tsv --durations durations.csv"
F1S = ["event_f1", "event_error_rate", "segment_f1", "intersection_f1"]


@pytest.mark.parametrize(
    ("inputs", "keys"),
    [
        (f"{LABELS} --events events.tsv", F1S),
        (f"{LABELS} --operating-points points", ["psds1", "psds2"]),
        (f"{LABELS} --scores scores", [*F1S, "psds1", "psds2", "psds1_exact", "psds2_exact"]),
        ("--truth truth.tsv --scores scores", F1S),
    ],
)
def test_score_json_lists_applicable_metrics(run_json, inputs, keys):
    assert list(run_json(f"score {inputs}")) == keys


def test_score_avoids_slow_imports(case):
    command = [sys.executable, "-X", "importtime", "-m", "harness", "score", *LABELS.split()]
    completed_process = subprocess.run(
        [*command, "--scores", "scores"], capture_output=True, text=True
    )
    imported = {line.rpartition("|")[2].strip() for line in completed_process.stderr.splitlines()}
    assert "psds2_exact" in completed_process.stdout
    assert "numpy" in imported
    assert not imported & {"torch", "pandas", "numba", "scipy", "matplotlib"}


def test_score_passes_options_to_metric(case, run_json, compute_score):
    spec = "event_f1:collar=0.1,average=micro"
    result = run_json(
        f"score {LABELS} --scores scores --metric {spec} --threshold 0.4 --threshold Dog=0.7 "
        "--per-class --group-by site --resamples 40 --seed 5"
    )
    groups = {clip: f"site{i % 4}" for i, clip in enumerate(case.durations)}
    expected = compute_score(
        scoring.EventF1(collar=0.1, average="micro"),
        Truth(case.truth.events, case.durations, groups),
        Output(case.scores, [0.4, 0.7, 0.4]),
        resamples=40,
        seed=5,
    )
    assert result == {
        spec: expected.value,
        "intervals": {spec: list(expected.interval)},
        "per_class": {spec: expected.per_class},
    }


def test_score_accepts_every_builtin_metric(run_json):
    builtin_metric = [
        name for name, target in METRICS.items() if target.startswith("harness.scoring")
    ]
    assert (
        list(
            run_json(
                f"score {LABELS} --scores scores --metric " + " --metric ".join(builtin_metric)
            )
        )
        == builtin_metric
    )


def test_score_applies_decoder_only_on_request(run_json, tmp_path):
    (tmp_path / "one").mkdir()
    values = [[1], [1], [1], [0], [0], [1], [0], [0]]
    scoring.write_score_file("one/a.tsv", ["Dog"], values, range(9))
    write_events("one.tsv", scoring.Events.from_clips({"a.wav": [(0, 3, "Dog")]}))
    assert run_json("score --truth one.tsv --scores one")["event_f1"] == 2 / 3
    assert (
        run_json("score --truth one.tsv --scores one --decoder median_filter:frames=3")["event_f1"]
        == 1
    )


def test_score_accepts_weak_labels(run_json, tmp_path):
    (tmp_path / "weak.tsv").write_text("filename\tevent_labels\na\tDog,Cat\nb\tDog\n")
    write_events("found.tsv", scoring.Events.from_clips({"a": [(0, 1, "Dog"), (0, 1, "Cat")]}))
    assert run_json("score --truth weak.tsv --events found.tsv") == {"tag_f1": (1 + 2 / 3) / 2}


def test_score_prints_warnings_and_escapes_names(case, run_command):
    red = "\x1b[31m[bold]Dog"
    labels = {"a": [(0, 2, red), (1, 3, red), (0, 1, "Cat"), (0, 1, "cat")]}
    write_events("one.tsv", scoring.Events.from_clips(labels))
    write_events("found.tsv", scoring.Events.from_clips({"a": [(0, 3, red), (0, 1, "Owl")]}))
    command = "score --truth one.tsv --events found.tsv --per-class --class Owl"
    out, err = run_command(*command.split())
    assert "\\x1b[31m[bold]Dog    1.0000" in out
    assert "in no macro average: Owl" in out
    assert all(text in err for text in ("Merged 1 ", "classes: 'Cat', 'cat'", "F1 of 0: Cat"))


@pytest.mark.parametrize(
    ("command", "message"),
    [
        (f"score {LABELS}", "--events, --operating-points or --scores"),
        (f"score {LABELS} --events absent.tsv", "Cannot read absent.tsv"),
        (f"score {LABELS} --scores events.tsv", "not a directory"),
        (f"score {LABELS} --scores scores --threshold Dgo=1", "Did you mean 'Dog'"),
        (f"score {LABELS} --events events.tsv --metric psds1_exact", "do not allow psds1_exact"),
        (f"score {LABELS} --events events.tsv --metric event_f1:colar=1", "collar"),
        (f"score {LABELS} --events events.tsv --metric event_f1:collar", "each option once"),
        ("score --truth truth.tsv --operating-points points", "PSDS needs --durations"),
        ("compare scores events.tsv", "needs --truth"),
        ("score", "Give --truth"),
        ("score absent", "not a run's directory.*--audio and --truth"),
        ("score --events events.tsv --data .", "--data cannot be used without a MODEL"),
        ("compare scores absent", "absent is not a file"),
    ],
)
def test_cli_rejects_invalid_input(run_json, command, message):
    with pytest.raises(SystemExit, match=message):
        run_json(command)


def test_compare_outputs(case, run_json):
    (comparison,) = run_json(f"compare scores events.tsv {LABELS}")["comparisons"]
    a, b = (evaluate(case.truth, Output(case.scores, level)) for level in (0.5, 0.6))
    assert list(comparison["metrics"]) == F1S
    f1 = comparison["metrics"]["event_f1"]
    assert f1["difference"] == pytest.approx(b["event_f1"].value - a["event_f1"].value)
    assert f1["interval"][0] < f1["difference"] < f1["interval"][1]
    (comparison,) = run_json(f"compare scores points {LABELS}")["comparisons"]
    assert list(comparison["metrics"]) == ["psds1", "psds2"]


def test_compare_runs(case, run_json, compute_score, tmp_path, random_case):
    low, middle, high = outputs = [Output(case.scores, level) for level in (0.4, 0.5, 0.8)]
    f1 = [
        compute_score(scoring.SegmentF1(seconds=0.5), case.truth, entry).value for entry in outputs
    ]
    save_run(tmp_path / "a", case.truth, {"teacher": [low], "top:5": [middle, high]})
    save_run(tmp_path / "b", case.truth, {"top:5": [low], "teacher": [high]})
    save_run(tmp_path / "c", case.truth, {"alone": [high]})

    def get_differences(sides):
        comparisons = run_json(f"compare {sides} --resamples 20")["comparisons"]
        return pytest.approx([entry["metrics"]["f1"]["difference"] for entry in comparisons])

    mean = (f1[1] + f1[2]) / 2
    assert get_differences("a b") == [f1[2] - f1[0], f1[0] - mean]
    assert get_differences("a:1 a:top:5") == [mean - f1[0]]
    assert get_differences("c c") == [0]
    assert get_differences("a:teacher c") == [f1[2] - f1[0]]
    assert get_differences("a:teacher scores") == [f1[1] - f1[0]]
    assert get_differences("a:teacher b") == [0, f1[2] - f1[0]]
    with pytest.raises(SystemExit, match="no row '3'"):
        run_json("compare a:3 b")
    other = random_case(1, clips=12)
    save_run(tmp_path / "d", other.truth, {"teacher": [Output(other.scores)]})
    with pytest.raises(SystemExit, match="different truths"):
        run_json("compare a d")


def test_score_saves_plots(run_json, tmp_path):
    run_json(f"score {LABELS} --scores scores --plot out/plots")
    for name in ("psd_roc", "precision_recall", "errors", "confusion", "timing"):
        assert (tmp_path / f"out/plots/{name}.png").read_bytes().startswith(b"\x89PNG")


def test_score_fits_decoder(run_json):
    command = "score --truth truth.tsv --scores scores --decoder fitted_median:frames=1"
    plain = run_json("score --truth truth.tsv --scores scores")
    assert run_json(command) == plain
    assert run_json(f"{command} --fit truth.tsv scores")["event_f1"] > plain["event_f1"]
    assert run_json(f"{command} --fit truth.tsv scores --threshold 0.5") == plain


def test_score_counts_cover_every_kind_of_matching(case, run_json, run_command):
    command = f"score {LABELS} --events events.tsv --counts"
    counts = run_json(command)["counts"]
    assert list(counts) == ["event_f1", "segment_f1", "intersection_f1", "tag_f1"]
    micro = counts["event_f1"]["micro"]
    assert micro["true_positives"] + micro["false_negatives"] == len(case.truth.events)
    assert micro["true_positives"] + micro["false_positives"] == len(case.scores.detect(0.6))
    expected = ["micro", "average", *(f"{micro[key]:.3f}" for key in ("precision", "recall", "f1"))]
    assert expected in [line.split()[:5] for line in run_command(*command.split()).out.splitlines()]


def test_compare_reports_counts_and_classes(run_json, run_command):
    options = f"{LABELS} --metric event_recall --counts --per-class"
    (comparison,) = run_json(f"compare scores events.tsv {options}")["comparisons"]
    expected = run_json(f"score --events events.tsv {options}")
    assert comparison["counts"]["b"] == expected["counts"]
    per_class = comparison["metrics"]["event_recall"]["per_class"]
    assert per_class["b"] == expected["per_class"]["event_recall"]
    assert "B: Matching onsets" in run_command(*f"compare scores events.tsv {options}".split()).out


def test_score_uses_thresholds_saved_with_scores(run_json):
    expected = run_json("score --truth truth.tsv --events events.tsv")
    at_default = run_json("score --truth truth.tsv --scores scores")
    scoring.write_thresholds("scores", dict.fromkeys(("Speech", "Cat", "Dog"), 0.6))
    assert run_json("score --truth truth.tsv --scores scores") == expected != at_default
    assert run_json("score --truth truth.tsv --scores scores --threshold 0.5") == at_default
    (comparison,) = run_json("compare scores events.tsv --truth truth.tsv")["comparisons"]
    assert comparison["metrics"]["event_f1"]["difference"] == 0
    scoring.write_thresholds("scores", {"Dog": 0.6})
    with pytest.raises(SystemExit, match="threshold for each class"):
        run_json("score --truth truth.tsv --scores scores")


def test_score_accepts_run_directory(case, run_json, compute_score, tmp_path):
    outputs = [Output(case.scores, level) for level in (0.4, 0.5, 0.8)]
    recalls = [compute_score(scoring.EventRecall(), case.truth, o).value for o in outputs]
    save_run(tmp_path / "run", case.truth, {"single": outputs[:1], "seeds": outputs[1:]})
    assert run_json("score run --metric event_recall")["rows"] == [
        {"name": "single", "event_recall": recalls[0]},
        {"name": "seeds", "event_recall": pytest.approx((recalls[1] + recalls[2]) / 2)},
    ]
    assert list(run_json("score run:1")) == ["f1"]
    rethresholded = run_json("score run:single --metric event_recall --threshold 0.8")
    assert rethresholded == {"event_recall": recalls[2]}
    run_json("score run --plot plots --intervals --resamples 20")
    assert {"rows.png", "psd_roc.png"} <= {path.name for path in (tmp_path / "plots").iterdir()}
    (comparison,) = run_json("compare run:single run:seeds")["comparisons"]
    assert comparison["metrics"]["f1"]["run_counts"] == [1, 2]
    for options, message in {
        "--errors out": "choose one as RUN:ROW",
        "--truth truth.tsv": "--truth cannot be used with a run",
        "--split other": "no test set 'other'",
    }.items():
        with pytest.raises(SystemExit, match=message):
            run_json(f"score run {options}")


def test_score_keeps_overlapping_labels_on_request(run_json, tmp_path):
    labels = scoring.Events.from_clips({"a": [(0, 2, "Dog"), (1, 3, "Dog")]})
    write_events("overlaps.tsv", labels)
    save_run(tmp_path / "run", Truth(labels), {"row": [Output(events=labels)]})
    for source in ("--truth overlaps.tsv --events overlaps.tsv", "run:row"):
        assert run_json(f"score {source} --metric event_f1") == {"event_f1": 0}
        assert run_json(f"score {source} --metric event_f1 --keep-overlaps") == {"event_f1": 1}


def test_score_saves_verdicts_without_replacing_edits(run_json, tmp_path):
    labels = {"../a.wav": [(0, 1, "=Dog"), (4, 5, "Cat")], "b.wav": []}
    write_events("one.tsv", scoring.Events.from_clips(labels))
    detections = {"../a.wav": [(0.1, 1, "=Dog"), (4, 5, "=Dog")]}
    write_events("found.tsv", scoring.Events.from_clips(detections))
    command = "score --truth one.tsv --events found.tsv --errors out"
    run_json(command)
    assert (tmp_path / "out/verdicts.detections.tsv").read_text().splitlines()[1:] == [
        "../a.wav\t0.1\t1.0\t'=Dog\t\ttrue_positive\t\t\t0.1\t0.0",
        "../a.wav\t4.0\t5.0\t'=Dog\t\tfalse_positive\tconfusion\tCat\t\t",
        "../a.wav\t4.0\t5.0\tCat\t\tfalse_negative\tconfusion\t'=Dog\t\t",
    ]
    raven_table = tmp_path / "out/a.detections.selections.txt"
    assert "\tfalse_negative\tconfusion\t'=Dog" in raven_table.read_text()
    run_json(command)
    raven_table.write_text("reviewed")
    with pytest.raises(SystemExit, match="--overwrite"):
        run_json(command)
    assert raven_table.read_text() == "reviewed"
