"""Features and prediction, against plain PyTorch and on a recording of ten hours."""

import io
import os
import subprocess
import sys

import numpy as np
import pytest
import soundfile

from benchmarks.measuring import report_metrics, run_harness, run_python, write_noise_files


def measure_seconds(*arguments):
    return float(run_python("-m", "benchmarks.files_to_results", *arguments).output.split()[-1])


@pytest.mark.parametrize("rate", [16000, 44100])
def test_files_to_features(benchmark, tmp_path, rate):
    write_noise_files(tmp_path, 500, rate)
    os.sync()  # or writing the audio out slows whichever side goes first
    actual = benchmark.pedantic(measure_seconds, ["harness_features", tmp_path], rounds=1)
    plain = measure_seconds("plain_features", tmp_path)
    report_metrics(benchmark, ms_per_clip=2 * actual, plain=2 * plain, ratio=plain / actual)
    assert plain / actual >= 2


@pytest.mark.parametrize(("model_name", "count"), [("one", 192), ("ten", 24)])
def test_files_to_events(benchmark, full_size_models, tmp_path, model_name, count):
    write_noise_files(tmp_path, count)
    actual = benchmark.pedantic(
        measure_seconds, ["harness_events", tmp_path, full_size_models[model_name]], rounds=1
    )
    plain = measure_seconds("plain_events", tmp_path, model_name)
    report_metrics(
        benchmark, ms_per_clip=1e3 * actual / count, plain=1e3 * plain / count, ratio=plain / actual
    )
    assert plain / actual >= 3


def test_predict_ten_hours_of_stereo_at_48_khz(benchmark, full_size_models, tmp_path):
    minute = np.random.default_rng(0).integers(-3000, 3000, (60 * 48000, 2), np.int16)
    with soundfile.SoundFile(path := tmp_path / "long.rf64", "w", 48000, 2, "PCM_16") as file:
        for _ in range(600):
            file.write(minute)
    arguments = ["predict", full_size_models["one"], path, "--out", tmp_path / "events.tsv"]
    cost = benchmark.pedantic(run_harness, [*arguments, "--device", "cpu"], rounds=1)
    path.unlink()
    report_metrics(benchmark, times_real_time=36000 / cost.seconds, peak_gb=cost.peak_gb)
    assert 36000 / cost.seconds >= 400
    assert cost.peak_gb < 1.5


def measure_stream_peak_gb(model, minutes):
    """Pipe that much noise into `harness predict MODEL -`, and return its peak resident memory."""
    samples = np.random.default_rng(0).integers(-3000, 3000, 60 * 16000, np.int16)
    first_minute = io.BytesIO()
    soundfile.write(first_minute, samples, 16000, format="WAV")
    command = [sys.executable, "-m", "harness", "predict", model, "-", "--device", "cpu"]
    process = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.DEVNULL)
    with process.stdin:
        process.stdin.write(first_minute.getvalue())
        for _ in range(minutes - 1):
            process.stdin.write(samples.tobytes())
    _, process.returncode, usage = os.wait4(process.pid, 0)
    assert process.returncode == 0
    return usage.ru_maxrss * 1024 / 1e9


def test_stream_memory_for_ten_hours(benchmark, full_size_models):
    ten_minutes = measure_stream_peak_gb(full_size_models["one"], 10)
    ten_hours = benchmark.pedantic(measure_stream_peak_gb, [full_size_models["one"], 600], rounds=1)
    report_metrics(benchmark, ten_minutes_gb=ten_minutes, ten_hours_gb=ten_hours)
    assert ten_hours < 1.02 * ten_minutes
