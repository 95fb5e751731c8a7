"""An encoder without weights, which tells tones apart and counts the windows that it embeds."""

import os
from pathlib import Path

import torch

import harness


class SpectrumEncoder(harness.Encoder):
    sample_rate, hop = 8000, 400
    normalise_level = False

    def __init__(self):
        super().__init__(20)

    def embed(self, audio):
        if "WINDOW_LOG" in os.environ:
            with Path(os.environ["WINDOW_LOG"]).open("a") as log:
                log.write("." * len(audio))
        frames = audio.unfold(-1, self.hop, self.hop)
        magnitudes = torch.fft.rfft(frames * torch.hann_window(self.hop)).abs()[..., :200]
        return (magnitudes.unflatten(-1, (20, 10)).mean(-1) + 0.01).log()


@harness.hookimpl
def register_features():
    return {"spectrum": SpectrumEncoder}
