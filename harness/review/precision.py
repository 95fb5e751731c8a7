"""Estimates precision against threshold from a sample that is stratified by confidence."""

from collections.abc import Mapping
from itertools import islice, takewhile
from typing import Any

import numpy as np
import pandas as pd

from harness.scoring.statistics.proportions import compute_lower_bound
from harness.search.verdicts import VerdictKey, get_verdict_key
from harness.tables.events import COLUMNS as EVENT_COLUMNS

STRATUM_COUNT = 8
TOP_DETECTION_COUNT = 5
"""The highest threshold leaves at least this many detections."""
TAIL_PROBABILITY = 0.025
ESTIMATE_COLUMNS = [
    *("threshold", "detection_count", "checked_count"),
    *("precision", "precision_low", "precision_high", "false_alarms_per_hour"),
]

Answers = Mapping[VerdictKey, str]
"""Verdicts by the key of their detection."""


class StratifiedSample:
    """One class's `detections` between consecutive thresholds, each stratum in a random order.

    The order is that of a hash, so it needs no saved state. Only a stratum's leading run of
    answered detections counts, which is a random sample whatever else has been answered.
    """

    def __init__(self, detections: pd.DataFrame) -> None:
        self.strata: dict[float, pd.DataFrame] = {}
        """By the threshold that their confidences exceed, from the highest."""
        if detections.empty:
            return
        hashes = pd.util.hash_pandas_object(
            detections[["filename", "onset", "offset"]], index=False
        )
        shuffled = detections.iloc[np.argsort(hashes.to_numpy(), kind="stable")]
        confidences = shuffled["confidence"].fillna(1).to_numpy()
        thresholds = (
            _choose_thresholds(confidences)
            if detections["confidence"].notna().any()
            else np.zeros(1)
        )
        indices = np.searchsorted(thresholds, confidences) - 1
        for index in np.unique(indices)[::-1]:
            self.strata[float(thresholds[index])] = shuffled[indices == index]

    def _list_answers(self, stratum: pd.DataFrame, answers: Answers) -> list[str]:
        rows = stratum[: len(answers)][list(EVENT_COLUMNS)].itertuples(index=False)
        return list(takewhile(bool, (answers.get(get_verdict_key(*row), "") for row in rows)))

    def list_next(self, answers: Answers, count: int) -> list[int]:
        """Return the index labels of the next `count` detections, from the strata in turn."""
        upcoming: list[tuple[int, int, int]] = []
        for rank, stratum in enumerate(self.strata.values()):
            rows = stratum[: len(answers) + count][list(EVENT_COLUMNS)].itertuples()
            unanswered = (
                (position, rank, label)
                for position, (label, *row) in enumerate(rows)
                if get_verdict_key(*row) not in answers
            )
            upcoming += islice(unanswered, count)
        return [label for _, _, label in sorted(upcoming)[:count]]

    def estimate_precision(self, answers: Answers, hours: float) -> pd.DataFrame:
        """Return `ESTIMATE_COLUMNS` by threshold. An unchecked stratum above one gives NaN."""
        rows: list[list[Any]] = []
        counts = np.zeros((0, 4))
        for threshold, stratum in self.strata.items():
            words = self._list_answers(stratum, answers)
            row = [len(stratum), len(words), words.count("yes"), words.count("unsure")]
            counts = np.vstack([counts, row])
            total, checked = counts[:, :2].sum(axis=0).astype(int).tolist()
            precision, low, high = _estimate_proportion(*counts.T)
            rows.append(
                [threshold, total, checked, precision, low, high, total * (1 - precision) / hours]
            )
        return pd.DataFrame(rows, columns=ESTIMATE_COLUMNS)


def _choose_thresholds(confidences: np.ndarray) -> np.ndarray:
    """Return evenly spaced, rounded thresholds, of which the first is below all `confidences`."""
    lowest = confidences.min()
    highest = np.sort(confidences)[-TOP_DETECTION_COUNT:][0]
    decimals = min(6, 1 - int(np.floor(np.log10(highest - lowest)))) if highest > lowest else 2
    scaled = np.linspace(lowest, highest, STRATUM_COUNT) * 10.0**decimals
    return np.unique(((np.ceil(scaled - 1e-6) - 1) / 10.0**decimals).round(decimals))


def _estimate_proportion(
    sizes: np.ndarray, checked: np.ndarray, correct: np.ndarray, unsure: np.ndarray
) -> tuple[float, float, float]:
    """Return the share of correct detections in some strata, and its 95% interval.

    The unchecked ones get a Clopper-Pearson interval, whose effective sample size covers both the
    sampling error and their own variation. An `unsure` counts as wrong, except for the upper bound.
    """
    if not checked.all():
        return np.nan, np.nan, np.nan
    unchecked = sizes - checked
    counts = correct.sum() + np.array([0, 0, unsure.sum()])
    if unchecked.any():
        total = unchecked.sum()
        sample_size = total**2 / (unchecked**2 / checked + unchecked).sum()
        expected, possible = (
            unchecked @ (count / checked) for count in (correct, correct + unsure)
        )
        low = compute_lower_bound(expected / total * sample_size, sample_size, TAIL_PROBABILITY)
        high = 1 - compute_lower_bound(
            (1 - possible / total) * sample_size, sample_size, TAIL_PROBABILITY
        )
        counts += [expected, np.floor(low * total), np.ceil(high * total)]
    precision, low, high = counts / sizes.sum()
    return precision, low, high
