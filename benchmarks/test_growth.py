"""Time and memory at 2,200 clips (the size of ESC-scapes) and at 26,400 (about that of DESED)."""

import json
import os
import shutil

from benchmarks.measuring import report_metrics, run_harness, write_noise_dataset

CLIP_COUNTS = {"strong": 400, "weak": 200, "unlabeled": 1000, "select": 200, "test": 400}
GROWTH_FACTOR = 12


def measure_costs(directory, factor):
    data = write_noise_dataset(
        directory / "data", **{split: factor * n for split, n in CLIP_COUNTS.items()}
    )
    os.sync()  # otherwise the check competes with the writeback of the audio
    store, output_directory = ["--store", directory / "store"], directory / "out"
    check = run_harness("data", "check", data, *store)
    options = [
        "--scale",
        "small",
        "--max-steps",
        20,
        "--out",
        output_directory,
        "--set",
        "resamples=0",
    ]
    run = run_harness("run", "baseline", "--data", data, *store, *options)
    entries = (directory / "store/results").glob("features-*/entry.json")
    outputs = ["--out", directory / "events.tsv", "--scores", directory / "scores"]
    predict = run_harness(
        "predict", next((output_directory / "models").iterdir()), data / "test", *outputs
    )
    score = run_harness("score", "--truth", data / "test.tsv", "--scores", directory / "scores")
    costs = {
        "check": check.seconds,
        "features": sum(json.loads(entry.read_text())["seconds"] for entry in entries),
        "predict": predict.seconds,
        "score": score.seconds,
        "run_peak_gb": run.peak_gb,
    }
    shutil.rmtree(directory)
    return costs


def test_growth(benchmark, tmp_path):
    small = measure_costs(tmp_path / "small", 1)
    large = benchmark.pedantic(measure_costs, [tmp_path / "large", GROWTH_FACTOR], rounds=1)
    report_metrics(benchmark, **small, **{f"large_{name}": value for name, value in large.items()})
    assert all(large[name] <= 1.2 * GROWTH_FACTOR * small[name] for name in small)
    assert large["run_peak_gb"] < 1.5 * small["run_peak_gb"]
