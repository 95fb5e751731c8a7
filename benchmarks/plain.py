"""The two networks and their training steps in ordinary PyTorch: what the harness is timed against.

Float32, the default memory layout and allocator, and mel spectrograms at every step.
Run it in a process of its own:

    python benchmarks/plain.py crnn_mean_teacher --steps 3
"""

import argparse
import copy
import json
import resource
import sys
import time
from collections.abc import Callable
from functools import cache

import torch
import torchaudio
from torch import Tensor, nn
from torch.nn.functional import binary_cross_entropy, mse_loss

SAMPLE_RATE, SECONDS, CLASSES, FRAMES, STRIDE = 16_000, 10, 10, 156, 4
STRONG, WEAK, UNLABELED = 12, 12, 24
CLIPS = STRONG + WEAK + UNLABELED
POOLING = [(2, 2)] * 2 + [(1, 2)] * 5


@cache
def _mel_spectrogram(device: torch.device) -> nn.Module:
    return torchaudio.transforms.MelSpectrogram(
        SAMPLE_RATE,
        n_fft=2048,
        hop_length=256,
        n_mels=128,
        power=1,
        window_fn=torch.hamming_window,
        wkwargs={"periodic": False},
    ).to(device)


def log_mel(audio: Tensor) -> Tensor:
    """[B, samples] at 16 kHz -> [B, T, 128], in decibels, scaled to [-1, 1] clip by clip."""
    decibels = (20 * _mel_spectrogram(audio.device)(audio).clamp(min=1e-5).log10()).clamp(-50, 80)
    low, high = decibels.amin((1, 2), keepdim=True), decibels.amax((1, 2), keepdim=True)
    return (2 * (decibels - low) / (high - low + 1e-8) - 1).transpose(1, 2)


class GLU(nn.Module):
    def __init__(self, channels: int) -> None:
        super().__init__()
        self.linear = nn.Linear(channels, channels)

    def forward(self, x: Tensor) -> Tensor:
        return self.linear(x.permute(0, 2, 3, 1)).permute(0, 3, 1, 2) * x.sigmoid()


class CBAM(nn.Module):
    def __init__(self, channels: int) -> None:
        super().__init__()
        units = max(channels // 16, 4)
        self.mlp = nn.Sequential(nn.Linear(channels, units), nn.ReLU(), nn.Linear(units, channels))
        self.conv = nn.Conv2d(2, 1, 7, padding=3)

    def forward(self, x: Tensor) -> Tensor:
        x = x * (self.mlp(x.mean((2, 3))) + self.mlp(x.amax((2, 3)))).sigmoid()[:, :, None, None]
        return x * self.conv(torch.stack([x.mean(1), x.amax(1)], dim=1)).sigmoid()


class ResidualBlock(nn.Module):
    def __init__(self, inputs: int, width: int) -> None:
        super().__init__()
        self.body = nn.Sequential(
            *(nn.Conv2d(inputs, width, 3, padding=1), nn.ReLU(), nn.BatchNorm2d(width)),
            *(nn.Conv2d(width, width, 3, padding=1), nn.ReLU(), nn.BatchNorm2d(width)),
        )
        self.shortcut = nn.Identity() if inputs == width else nn.Conv2d(inputs, width, 1)
        self.cbam = CBAM(width)

    def forward(self, x: Tensor) -> Tensor:
        return self.cbam(self.body(x) + self.shortcut(x))


class PlainNetwork(nn.Module):
    """Features [B, T, 128] -> frame probabilities [B, T // 4, C] and clip probabilities [B, C]."""

    def __init__(self, blocks: list[nn.Module], activation: nn.Module, classes: int) -> None:
        super().__init__()
        self.cnn = nn.Sequential()
        for block, pooling in zip(blocks, POOLING, strict=True):
            self.cnn.extend([block, nn.Dropout(0.5), nn.AvgPool2d(pooling)])
        self.grus = nn.ModuleList(
            nn.GRU(inputs, 128, batch_first=True, bidirectional=True) for inputs in (128, 256)
        )
        self.activation = activation
        self.dropout = nn.Dropout(0.5)
        self.frames = nn.Linear(256, classes)
        self.attention = nn.Linear(256, classes)

    def forward(self, features: Tensor) -> tuple[Tensor, Tensor]:
        x = self.cnn(features[:, None]).squeeze(3).transpose(1, 2)
        for gru in self.grus:
            x = self.activation(gru(x)[0])
        x = self.dropout(x)
        frames = self.frames(x).sigmoid()
        weights = self.attention(x).softmax(-1).clamp(min=1e-7)
        return frames, (frames * weights).sum(1) / weights.sum(1)


class PlainCRNN(PlainNetwork):
    def __init__(self, classes: int = CLASSES) -> None:
        widths = (16, 32, 64, 128, 128, 128, 128)
        blocks: list[nn.Module] = [
            nn.Sequential(
                nn.Conv2d(inputs, width, 3, padding=1),
                nn.BatchNorm2d(width, eps=1e-3, momentum=0.99),
                GLU(width),
            )
            for inputs, width in zip((1, *widths), widths, strict=False)
        ]
        super().__init__(blocks, nn.Identity(), classes)


class PlainRCRNN(PlainNetwork):
    def __init__(self, classes: int = CLASSES) -> None:
        stem = [
            nn.Sequential(nn.Conv2d(inputs, width, 7, padding=3), GLU(width), nn.BatchNorm2d(width))
            for inputs, width in [(1, 16), (16, 32)]
        ]
        residual = [ResidualBlock(*sizes) for sizes in [(32, 64), (64, 128), *[(128, 128)] * 3]]
        super().__init__([*stem, *residual], nn.ReLU(), classes)


def random_batch(device: torch.device) -> tuple[Tensor, Tensor]:
    """Audio and frame targets. A step's time does not depend on their values."""
    audio = 0.1 * torch.randn(CLIPS, SAMPLE_RATE * SECONDS, device=device)
    return audio, (torch.rand(CLIPS, FRAMES, CLASSES, device=device) < 0.1).float()


def crnn_mean_teacher(device: torch.device) -> Callable[[], None]:
    student = PlainCRNN().to(device)
    teacher = copy.deepcopy(student).to(device).requires_grad_(False)  # `to` repacks the GRUs
    optimizer = torch.optim.Adam(student.parameters(), lr=1e-3)
    audio, targets = random_batch(device)
    strong, weak = slice(STRONG), slice(STRONG, STRONG + WEAK)

    def step() -> None:
        features = log_mel(audio)
        frames, clips = student(features)
        with torch.no_grad():
            teacher_frames, teacher_clips = teacher(features)
        loss = binary_cross_entropy(frames[strong], targets[strong])
        loss += binary_cross_entropy(clips[weak], targets[weak].amax(1))
        loss += 2 * (mse_loss(frames, teacher_frames) + mse_loss(clips, teacher_clips))
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        with torch.no_grad():
            for average, current in zip(teacher.parameters(), student.parameters(), strict=True):
                average.lerp_(current, 1 - 0.999)

    return step


def add_noise(features: Tensor, targets: Tensor) -> tuple[Tensor, Tensor]:
    """Masks, mixup and shift."""
    for axis, max_width in (2, 32), (3, 16):
        features = torchaudio.functional.mask_along_axis_iid(features[:, None], max_width, 0, axis)
        features = features[:, 0]
    ratio, pair_indices = float(torch.distributions.Beta(0.2, 0.2).sample()), torch.randperm(CLIPS)
    features, targets = (ratio * x + (1 - ratio) * x[pair_indices] for x in (features, targets))
    shifts = (torch.randn(CLIPS, 2) * torch.tensor([32 / STRIDE, 4])).round().int().tolist()
    return (
        torch.stack([features[i].roll((STRIDE * t, f), (0, 1)) for i, (t, f) in enumerate(shifts)]),
        torch.stack([targets[i].roll(t, 0) for i, (t, _) in enumerate(shifts)]),
    )


def rcrnn_student(device: torch.device) -> Callable[[], None]:
    student = PlainRCRNN().to(device)
    optimizer = torch.optim.Adam(student.parameters(), lr=1e-3)
    audio, labels = random_batch(device)

    def step() -> None:
        features, targets = add_noise(log_mel(audio), labels)
        frames, _ = student(features)
        interpolated = 0.5 * frames[STRONG:].detach() + 0.5 * targets[STRONG:]
        loss = binary_cross_entropy(frames[:STRONG], targets[:STRONG])
        loss += binary_cross_entropy(frames[STRONG:], interpolated)
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()

    return step


STEPS = {"crnn_mean_teacher": crnn_mean_teacher, "rcrnn_student": rcrnn_student}


def main() -> None:
    parser = argparse.ArgumentParser(description="Time a training step in plain PyTorch.")
    parser.add_argument("work", choices=STEPS)
    parser.add_argument("--steps", type=int, default=3, help="timed steps, after one to warm up")
    parser.add_argument("--tuned-allocator", action="store_true", help="keep freed memory")
    parser.add_argument("--device", type=torch.device, default="cpu")
    options = parser.parse_args()
    if options.steps < 1:
        parser.error("--steps must be at least 1")
    if options.tuned_allocator:
        from harness.runtime import tune_allocator

        tune_allocator()

    def get_time() -> float:
        if options.device.type == "cuda":
            torch.cuda.synchronize(options.device)
        return time.perf_counter()

    torch.manual_seed(0)
    step = STEPS[options.work](options.device)
    step()
    start = get_time()
    for _ in range(options.steps):
        step()
    seconds = (get_time() - start) / options.steps
    unit = 1 if sys.platform == "darwin" else 1024
    peak_gb = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * unit / 1e9
    print(json.dumps({"seconds_per_step": seconds, "peak_gb": peak_gb}))


if __name__ == "__main__":
    main()
