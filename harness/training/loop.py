"""The training loop: steps, metrics, validation and checkpoints, on any device."""

import io
import math
import os
import time
import zipfile
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from harness.data.windows.sampling import Sampler, sample_batch
from harness.errors import HarnessError
from harness.storage.files import atomic_write
from harness.training.background_noise import BackgroundNoise
from harness.training.metrics_log import MetricsLog, MetricsRow, average_losses
from harness.training.step import StepRunner
from harness.training.tag_odds import update_tag_odds
from harness.training.validation import Validator

CHECKPOINT_SECONDS = float(os.environ.get("HARNESS_CHECKPOINT_SECONDS", "60"))
# Reading a loss synchronizes with the GPU, so losses are read and logged in groups of steps.
LOG_INTERVAL_STEPS = 10

ProgressCallback = Callable[[int, int, str], None]
"""Called with the completed count, the total count and a status text."""


@dataclass
class TrainingState:
    """The loop's part of a checkpoint. The field names are keys of `checkpoint.pt`."""

    step: int = 0
    stopped: bool = False
    """Whether the trainer has stopped early."""
    log: list[MetricsRow] = field(default_factory=list)
    """One row for each validation."""
    losses: dict[str, list[float]] = field(default_factory=dict)
    """Each named loss of each step since the last validation."""
    metrics: list[MetricsRow] = field(default_factory=list)
    """The rows of the metrics log."""
    unlogged_losses: dict[str, list[float]] = field(default_factory=dict)
    """Each named loss of each step since the last row of `metrics`."""
    best_scores: dict[str, float] = field(default_factory=dict)
    """Each candidate's highest score on `select`."""
    best_weights: dict[str, dict[str, Tensor]] = field(default_factory=dict)
    tag_odds: dict[int, Tensor] = field(default_factory=dict)
    """The latest scores of the windows of long tagged recordings, by sampler index."""


class TrainingLoop:
    def __init__(
        self,
        step_runner: StepRunner,
        samplers: Sequence[Sampler],
        validator: Validator,
        checkpoint_path: Path,
        metrics_path: Path,
    ) -> None:
        self.step_runner, self.samplers, self.validator = step_runner, samplers, validator
        self.checkpoint_path, self.metrics_path = checkpoint_path, metrics_path
        self.config, self.trainer = step_runner.config, step_runner.trainer
        self.state = TrainingState()
        self.device_losses: list[dict[str, Tensor]] = []
        self.background_noise = None
        if self.config.background_noise:
            extractors = step_runner.network.build_extractors(validator.grid)
            self.background_noise = BackgroundNoise(
                extractors, self.config.background_noise, self.config.seed
            )

    def run(self, report_progress: ProgressCallback) -> TrainingState:
        """Train to the end, and leave each candidate with its best weights on `select`."""
        self._load_checkpoint()
        state, schedule = self.state, self.config.schedule
        metrics_log = MetricsLog(self.metrics_path, state.metrics)
        checkpoint_time = time.monotonic()
        while state.step < schedule.steps and not state.stopped:
            self._train_step()
            should_validate = (
                state.step % schedule.steps_per_check == 0 or state.step == schedule.steps
            )
            if should_validate or state.step == 1 or state.step % LOG_INTERVAL_STEPS == 0:
                row = self._collect_training_metrics()
                if should_validate:
                    row |= self._validate()
                state.metrics.append(row)
                metrics_log.append(row)
            if time.monotonic() - checkpoint_time > CHECKPOINT_SECONDS:
                self._save_checkpoint()
                checkpoint_time = time.monotonic()
            report_progress(state.step, schedule.steps, self._format_status())
        for name, model in self.trainer.candidates().items():
            model.load_state_dict(state.best_weights[name])
        return state

    @property
    def _epoch(self) -> float:
        return self.state.step / self.config.schedule.steps_per_epoch

    def _train_step(self) -> None:
        index = self.state.step
        tag_odds, device = self.state.tag_odds, self.step_runner.device
        update_tag_odds(tag_odds, self.samplers, self.step_runner, index)
        batch = sample_batch(self.samplers, self.config.seed, index, device, tag_odds)
        if self.background_noise:
            self.background_noise.insert_windows(batch, index)
        losses = self.step_runner.step(batch, index)
        self.device_losses.append({name: loss.detach() for name, loss in losses.items()})
        self.state.step += 1

    def _format_status(self) -> str:
        row = self.state.metrics[-1]
        parts = [f"loss {row['loss']:.3f}"]
        if "learning_rate" in row:
            parts.append(f"lr {row['learning_rate']:.2g}")
        if self.state.best_scores:
            parts.append(f"best on select {max(self.state.best_scores.values()):.3f}")
        return ", ".join(parts)

    def _require_finite(self, description: str, is_finite: bool) -> None:
        if is_finite:
            return
        message = f"{description} turned NaN or infinite by step {self.state.step}. "
        if self.checkpoint_path.exists():
            message += f"The last good checkpoint is {self.checkpoint_path}. "
        raise HarnessError(f"{message}Try a lower trainer.lr.")

    def _read_losses(self) -> None:
        """Move the losses of the latest steps from the device into `state`."""
        names = [name for losses in self.device_losses for name in losses]
        tensors = [loss.reshape(()) for losses in self.device_losses for loss in losses.values()]
        for name, loss in zip(names, torch.stack(tensors).tolist() if names else [], strict=True):
            self._require_finite(f"The loss '{name}'", math.isfinite(loss))
            self.state.losses.setdefault(name, []).append(loss)
            self.state.unlogged_losses.setdefault(name, []).append(loss)
        self.device_losses.clear()

    def _collect_training_metrics(self) -> MetricsRow:
        self._read_losses()
        state = self.state
        row = {"step": state.step, "epoch": self._epoch, **average_losses(state.unlogged_losses)}
        state.unlogged_losses.clear()
        learning_rate = self.trainer.get_learning_rate(state.step - 1)
        if learning_rate is not None:
            row["learning_rate"] = float(learning_rate)
        return row

    def _validate(self) -> MetricsRow:
        """Score each candidate, keep the best weights, and return the validation metrics."""
        state, metrics = self.state, {}
        for name, model in self.trainer.candidates().items():
            score = metrics[f"select_{name}"] = self.validator.score_select(model)
            self._require_finite("The model's output", math.isfinite(score))
            # The later checkpoint wins a tie, since early validations often all score zero.
            if score >= state.best_scores.get(name, -math.inf):
                state.best_scores[name] = score
                state.best_weights[name] = {k: v.clone() for k, v in model.state_dict().items()}
        progress = metrics["select_student"]
        held_out_loss = self.validator.held_out_loss()
        if held_out_loss is not None:
            metrics["held_out_loss"] = held_out_loss
            if self.config.holdout.fold is not None:
                progress = -held_out_loss
        mean_losses = average_losses(state.losses)
        state.losses.clear()
        state.log.append({"step": state.step, "epoch": self._epoch, **mean_losses, **metrics})
        state.stopped = not self.trainer.after_check(progress, self._epoch)
        return metrics

    def _save_checkpoint(self) -> None:
        self._read_losses()
        weights = {name: model.state_dict() for name, model in self.trainer.candidates().items()}
        tensors = (tensor for state_dict in weights.values() for tensor in state_dict.values())
        self._require_finite("The weights", all(tensor.isfinite().all() for tensor in tensors))
        checkpoint = {
            "history": vars(self.state),
            "weights": weights,
            "trainer": self.trainer.state_dict(),
        }
        # Serialize in memory, since torch's file writer reports a full disk as a RuntimeError.
        buffer = io.BytesIO()
        torch.save(checkpoint, buffer)
        with atomic_write(self.checkpoint_path) as temporary_path:
            temporary_path.write_bytes(buffer.getbuffer())

    def _load_checkpoint(self) -> None:
        if not is_checkpoint_valid(self.checkpoint_path):
            return
        checkpoint: dict[str, Any] = torch.load(
            self.checkpoint_path, self.step_runner.device, weights_only=True
        )
        self.state = TrainingState(**checkpoint["history"])
        for name, model in self.trainer.candidates().items():
            model.load_state_dict(checkpoint["weights"][name])
        self.trainer.load_state_dict(checkpoint["trainer"])


def is_checkpoint_valid(path: Path) -> bool:
    """Verify the CRCs of a checkpoint's zip archive, which `torch.load` does not do."""
    try:
        with zipfile.ZipFile(path) as archive:
            return archive.testzip() is None
    except (OSError, zipfile.BadZipFile):
        return False
