"""Times our metrics and the official tools side by side, on DESED's validation set.

    python benchmarks/scoring/speed.py DATA

DATA holds desed/validation.tsv, desed/validation_durations.tsv, and the DCASE baseline's
baseline2021/events.csv and baseline2021/operating_points/. Each tool gets its inputs in memory,
in its own form. Needs the `official` extra.
"""

import json
import subprocess
import sys
import tempfile
import time
import warnings
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from simulation import simulate_scores

from harness import scoring
from harness.scoring import Events, FrameScores, Metric, Output, Truth
from harness.tables import read_durations, read_events

EXACT = {
    "PSDS1": {"dtc_threshold": 0.7, "gtc_threshold": 0.7, "alpha_st": 1},
    "PSDS2": {
        "dtc_threshold": 0.1,
        "gtc_threshold": 0.1,
        "cttc_threshold": 0.3,
        "alpha_ct": 0.5,
        "alpha_st": 1,
    },
}

REFERENCE_SCRIPT = f"""
import sys
from sed_scores_eval import intersection_based, io
truth, durations = io.read_ground_truth_events(sys.argv[1]), io.read_audio_durations(sys.argv[2])
scores = {{clip: io.read_sed_scores(f"{{sys.argv[3]}}/{{clip}}.tsv") for clip in truth}}
for options in {list(EXACT.values())}:
    print(intersection_based.psds(scores, truth, durations, **options)[0])
"""


def compare_timings(
    name: str, run_harness: Callable[[], float], run_official: Callable[[], float]
) -> None:
    """Run both functions alternately, and print the minimum of three timings of each."""
    seconds = np.zeros((3, 2))
    for repetition in seconds:
        values = []
        for side, function in enumerate((run_harness, run_official)):
            start = time.perf_counter()
            values.append(function())
            repetition[side] = time.perf_counter() - start
    harness_seconds, official_seconds = seconds.min(axis=0)
    print(
        f"{name:34} {harness_seconds:7.3f} s against {official_seconds:6.2f} s: "
        f"{official_seconds / harness_seconds:5.1f} times as fast; "
        f"values {abs(values[0] - values[1]):.0e} apart"
    )


def score_with_harness(
    labels: Events, durations: dict[str, float], output: Output, metric: Metric
) -> float:
    return scoring.evaluate(Truth(labels, durations), output, {"": metric})[""].value


def compare_with_sed_eval(labels: Events, durations: dict[str, float], detections: Events) -> None:
    import sed_eval
    from dcase_util.containers import MetaDataContainer

    def build_containers(events: Events) -> list[object]:
        events_by_clip, keys = events.by_clip(), ("onset", "offset", "event_label")
        return [
            MetaDataContainer(
                [dict(zip(keys, e, strict=True)) for e in events_by_clip.get(clip, [])]
            )
            for clip in labels.clips
        ]

    pairs = list(zip(build_containers(labels), build_containers(detections), strict=True))

    def run_official() -> float:
        metrics = sed_eval.sound_event.EventBasedMetrics(
            list(labels.classes), t_collar=0.2, percentage_of_length=0.2
        )
        for pair in pairs:
            metrics.evaluate(*pair)
        return metrics.results_class_wise_average_metrics()["f_measure"]["f_measure"]

    output = Output(events=detections)
    compare_timings(
        "event F1",
        partial(score_with_harness, labels, durations, output, scoring.EventF1()),
        run_official,
    )


def compare_with_psds_eval(
    labels: Events, durations: dict[str, float], points: list[Events]
) -> None:
    from psds_eval import PSDSEval

    truth, frames = labels.to_frame(), [point.to_frame() for point in points]
    metadata = pd.DataFrame(durations.items(), columns=["filename", "duration"])

    def run_official(m: scoring.Psds) -> float:
        evaluator = PSDSEval(m.dtc, m.gtc, m.cttc, ground_truth=truth, metadata=metadata)
        for frame in frames:
            evaluator.add_operating_point(frame)
        return evaluator.psds(m.alpha_ct, m.alpha_st, m.max_efpr).value

    for name, metric in {"PSDS1": scoring.Psds1(), "PSDS2": scoring.Psds2()}.items():
        run_harness = partial(
            score_with_harness, labels, durations, Output(operating_points=points), metric
        )
        compare_timings(f"{name}, 50 operating points", run_harness, partial(run_official, metric))


def compare_with_sed_scores_eval(
    labels: Events, durations: dict[str, float], scores: FrameScores
) -> None:
    from sed_scores_eval.base_modules.scores import create_score_dataframe
    from sed_scores_eval.intersection_based import psds

    truth = labels.by_clip()
    frames = {
        clip: create_score_dataframe(values, times, list(scores.classes))
        for clip, values, times in zip(scores.clips, scores.values, scores.boundaries, strict=True)
    }

    def run_official(name: str) -> float:
        return psds(frames, truth, durations, **EXACT[name])[0]

    for name, metric in {"PSDS1": scoring.ExactPsds1(), "PSDS2": scoring.ExactPsds2()}.items():
        run_harness = partial(score_with_harness, labels, durations, Output(scores), metric)
        compare_timings(f"exact {name}", run_harness, partial(run_official, name))


def compare_commands(truth: Path, durations: Path, scores: FrameScores) -> None:
    def run(*arguments: object) -> str:
        command = [sys.executable, *map(str, arguments)]
        return subprocess.run(command, capture_output=True, text=True, check=True).stdout

    with tempfile.TemporaryDirectory() as directory:
        for clip, values, times in zip(scores.clips, scores.values, scores.boundaries, strict=True):
            path = Path(directory, clip).with_suffix(".tsv")
            scoring.write_score_file(path, scores.classes, values, times)
        inputs = ("--truth", truth, "--durations", durations, "--scores", directory)
        compare_timings(
            "the whole command",
            lambda: json.loads(run("-m", "harness", "score", *inputs, "--json"))["psds2_exact"],
            lambda: float(run("-c", REFERENCE_SCRIPT, truth, durations, directory).split()[-1]),
        )


def time_bootstrap(truth: Truth, scores: FrameScores) -> None:
    main_metrics = {"f1": scoring.EventF1(), "psds1": scoring.Psds1(), "psds2": scoring.Psds2()}
    for name, metrics in {"F1, PSDS1 and PSDS2": main_metrics, "all eight metrics": None}.items():
        start = time.perf_counter()
        results = scoring.evaluate(truth, Output(scores), metrics, resamples=1000)
        print(f"1,000 resamples of {name}: {time.perf_counter() - start:.2f} s")
    print({name: round(score.value, 3) for name, score in results.items()})


def main(data: Path) -> None:
    warnings.simplefilter("ignore")
    tables = data / "desed/validation.tsv", data / "desed/validation_durations.tsv"
    labels, durations = read_events(tables[0]), read_durations(tables[1])
    scores = simulate_scores(np.random.default_rng(0), Truth(labels, durations))
    points = scoring.read_operating_points(data / "baseline2021/operating_points")
    compare_with_sed_eval(labels, durations, read_events(data / "baseline2021/events.csv"))
    compare_with_psds_eval(labels, durations, points)
    compare_with_sed_scores_eval(labels, durations, scores)
    compare_commands(*tables, scores)
    time_bootstrap(Truth(labels, durations), scores)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
