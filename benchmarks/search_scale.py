"""The time of Learn and of a key press in Chromium, and the server's peak memory, on long surveys.

    python -m benchmarks.search_scale WORK_DIRECTORY HOURS

The recordings are ten-minute files of noise and ten classes of tones at 2 kHz. The encoder is a
stand-in without weights, so that embedding is quick, but its index is as large as frame_mn10's.
"""

import os
import shutil
import statistics
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import soundfile
import torch

import harness

RATE, CLASS_COUNT = 2000, 10
KEY_SCRIPT = """(key) => new Promise((resolve) => {
  const start = performance.now(), previous = document.querySelector("#viewer canvas");
  document.body.dispatchEvent(new KeyboardEvent("keydown", { key, bubbles: true }));
  const isLoading = () => document.querySelector("#viewer canvas") === previous
    || document.querySelector("#viewer .message");
  const poll = () => (isLoading() ? setTimeout(poll, 1) : resolve(performance.now() - start));
  poll();
})"""


class SpectrumEncoder(harness.Encoder):
    sample_rate, hop, normalise_level = RATE, 80, False

    def __init__(self):
        super().__init__(129)

    def embed(self, audio):
        spectrum = torch.stft(
            audio, 256, self.hop, window=torch.hann_window(256), return_complex=True
        )
        return (spectrum.abs().mT + 0.1).log()


@harness.hookimpl
def register_features():
    return {"spectrum": SpectrumEncoder}


def write_survey(directory: Path, hours: float) -> None:
    rng, times = np.random.default_rng(0), np.arange(RATE) / RATE
    tones = [0.2 * np.sin(2 * np.pi * (100 + 80 * index) * times) for index in range(CLASS_COUNT)]
    for index, tone in enumerate(tones):
        (directory / f"examples/tone{index}").mkdir(parents=True)
        samples = tone + rng.normal(0, 0.05, RATE)
        soundfile.write(directory / f"examples/tone{index}/0.wav", samples, RATE)
    (directory / "audio").mkdir()
    for index in range(round(6 * hours)):
        samples = 0.05 * rng.standard_normal((600, RATE), np.float32)
        samples[rng.choice(600, CLASS_COUNT, replace=False)] += tones
        soundfile.write(directory / f"audio/{index}.wav", samples.ravel(), RATE)


def wait_for_peak_gb(process: subprocess.Popen) -> float:
    return os.wait4(process.pid, 0)[2].ru_maxrss * 1024 / 1e9


def main(directory: Path, hours: float) -> None:
    from playwright.sync_api import sync_playwright

    if not directory.exists():
        write_survey(directory, hours)
    command, out = [sys.executable, "-m", "harness"], directory / "search"
    arguments = [directory / "examples", directory / "audio", "--out", out, "--plugins", __file__]
    search = subprocess.Popen([*command, "search", *arguments, "--encoder", "spectrum"])
    print(f"search: peak {wait_for_peak_gb(search):.2f} GB")
    server = subprocess.Popen([*command, "review", out, "--no-browser"], stdout=subprocess.PIPE)
    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=shutil.which("chromium")).new_page()
        page.goto(server.stdout.readline().decode().strip())
        page.wait_for_selector("#viewer canvas")
        milliseconds = []
        for key in "yn" * 10:
            time.sleep(0.5)
            milliseconds.append(page.evaluate(KEY_SCRIPT, key))
        print(
            f"key: median {statistics.median(milliseconds):.0f} ms, max {max(milliseconds):.0f} ms"
        )
        print(f"Learn: {page.evaluate(KEY_SCRIPT, 'l') / 1000:.1f} s")
    server.terminate()
    print(f"review: peak {wait_for_peak_gb(server):.2f} GB")


if __name__ == "__main__":
    main(Path(sys.argv[1]), float(sys.argv[2]))
