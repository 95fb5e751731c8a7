"""Simulates how often `--min-precision` detects a class, and how often its precision is reached."""

from itertools import product

import numpy as np
from scipy.special import expit, logit, ndtr

from harness.inference.operating_points import CURVE_THRESHOLDS, SavedCurves


def simulate_draws(
    class_count: int, event_count: int, min_precision: float, draw_count: int
) -> tuple[int, int]:
    """Return the number of detected classes, and of those that truly reach `min_precision`.

    Logits are normal with unit variance. In each class, those of events and of false candidates
    are 0.5 to 4 apart, and there are 0.5 to 10 false candidates for each event.
    """
    rng = np.random.default_rng(0)
    detected_count = kept_count = 0
    for _ in range(draw_count):
        means = rng.uniform(0.25, 2, class_count)
        ratios = np.exp(rng.uniform(np.log(0.5), np.log(10), class_count))
        counts = np.zeros((2, class_count, len(CURVE_THRESHOLDS)), np.int64)
        for index, (mean, ratio) in enumerate(zip(means, ratios, strict=True)):
            true_scores = expit(rng.normal(mean, 1, (event_count, 1)))
            false_scores = expit(rng.normal(-mean, 1, (rng.poisson(ratio * event_count), 1)))
            counts[0, index] = (true_scores > CURVE_THRESHOLDS).sum(axis=0)
            counts[1, index] = (false_scores > CURVE_THRESHOLDS).sum(axis=0)
        references = np.full(class_count, event_count)
        curves = SavedCurves("", CURVE_THRESHOLDS, counts[0], counts.sum(axis=0), references)
        for index, (mean, ratio) in enumerate(zip(means, ratios, strict=True)):
            threshold = curves.find_threshold(index, min_precision)
            if threshold is not None:
                true_rate = ndtr(mean - logit(threshold))
                false_rate = ratio * ndtr(-mean - logit(threshold))
                detected_count += 1
                kept_count += int(true_rate / (true_rate + false_rate) >= min_precision)
    return detected_count, kept_count


def main() -> None:
    print("classes\tevents\tprecision\tdetected\treached")
    for class_count, event_count, precision in product(
        (1, 10), (5, 10, 20, 50, 100), (0.5, 0.7, 0.9)
    ):
        detected, kept = simulate_draws(class_count, event_count, precision, 500 // class_count)
        print(f"{class_count}\t{event_count}\t{precision}\t{detected}/500\t{kept}/{detected}")


if __name__ == "__main__":
    main()
