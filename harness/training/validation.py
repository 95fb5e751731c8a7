"""Validation during training: the metric on `select`, and the loss on held-out windows."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import torch

from harness.contracts import Model
from harness.data.dataset import Split
from harness.data.windows.extraction import batched
from harness.data.windows.feature_cache import FeatureCache
from harness.data.windows.sampling import collate_batches
from harness.data.windows.time_grid import TimeGrid
from harness.data.windows.window_dataset import WindowDataset
from harness.decoding import LabelledScores
from harness.errors import HarnessError
from harness.inference.detector import Detector, get_batch_size
from harness.registry import Registry
from harness.scoring import Truth, evaluate
from harness.training.step import StepRunner


@contextmanager
def evaluation_mode(model: Model) -> Iterator[None]:
    was_training = model.training
    model.eval()
    try:
        with torch.no_grad():
            yield
    finally:
        model.train(was_training)


@dataclass(frozen=True)
class Validator:
    step_runner: StepRunner
    registry: Registry
    classes: Sequence[str]
    grid: TimeGrid
    select: Split
    select_caches: Mapping[str, FeatureCache]
    held_out: Sequence[tuple[WindowDataset, Sequence[int]]]

    def build_detector(self, model: Model) -> Detector:
        config, network = self.step_runner.config, self.step_runner.network.with_model(model)
        decoder = self.registry.build(config.select_decoder)
        return Detector(
            classes=self.classes,
            grid=self.grid,
            networks=[network],
            decoder=decoder,
            decoder_spec=config.select_decoder,
            precision=config.precision,
        )

    @cached_property
    def _truth(self) -> Truth:
        return self.select.get_ground_truth(self.classes)

    def score_select(self, model: Model) -> float:
        """Return the validation metric of `model`, or NaN if its output is not finite."""
        detector = self.build_detector(model)
        with evaluation_mode(model):
            raw = list(detector.run_cached(self.select, self.select_caches))
        if not np.isfinite(np.concatenate([clip.frames for clip in raw])).all():
            return float("nan")
        scores = LabelledScores(self._truth.clips, self.classes, raw, self._truth)
        detector.decoder.fit(lambda: scores)
        metric = self.registry.build(self.step_runner.config.select_metric)
        for score in evaluate(scores.truth, scores.decode(detector.decoder), {"": metric}).values():
            return score.value
        raise HarnessError("select.metric needs event times, but `select` has only tags.")

    def held_out_loss(self) -> float | None:
        """Return the mean loss over the held-out windows, or None if there are none."""
        step_runner, training = self.step_runner, self.step_runner.training
        total, count = 0.0, 0
        with evaluation_mode(training.model):
            for windows, window_indices in self.held_out:
                for indices in batched(window_indices, get_batch_size(step_runner.device)):
                    batch = collate_batches([windows.load_batch(indices)], step_runner.device)
                    batch = step_runner.network.finish(batch)
                    prediction = training.predict(training.model, batch)
                    total += len(indices) * float(
                        step_runner.trainer.held_out_loss(prediction, batch)
                    )
                    count += len(indices)
        return total / count if count else None
