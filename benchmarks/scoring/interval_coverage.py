"""How often the 95% intervals hold the true value, on simulated test sets.

The true value is the score of the same simulated detector on 60,000 clips.
"""

import argparse

import numpy as np
from simulation import simulate_scores, simulate_truth

from harness.scoring import Output, Truth, evaluate, get_standard_metrics

CLASSES, POPULATION = 10, 60_000


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("clips", type=int)
    parser.add_argument("test_sets", type=int)
    parser.add_argument("--resamples", type=int, default=200)
    parser.add_argument("--metrics", nargs="+", help="some of the standard metrics")
    parser.add_argument(
        "--alike", action="store_true", help="equally hard classes: the worst case for PSDS"
    )
    options = parser.parse_args()

    def simulate(seed: int, clips: int) -> tuple[Truth, Output]:
        generator = np.random.default_rng(seed)
        truth = simulate_truth(generator, clips, CLASSES)
        return truth, Output(simulate_scores(generator, truth, spread=0 if options.alike else 2))

    population = simulate(0, POPULATION)
    standard = get_standard_metrics(population[0])
    metrics = {name: standard[name] for name in options.metrics or standard}
    results = [
        evaluate(*simulate(seed, options.clips), metrics, resamples=options.resamples, seed=seed)
        for seed in range(1, options.test_sets + 1)
    ]
    for name, score in evaluate(*population, metrics).items():
        low, high = np.array([result[name].interval for result in results]).T
        bias = np.mean([result[name].value for result in results]) - score.value
        print(
            f"{name:17} true {score.value:.3f}  bias {bias:+.3f}  width {np.mean(high - low):.3f}  "
            f"covered {np.mean((low <= score.value) & (score.value <= high)):.1%}"
        )


if __name__ == "__main__":
    main()
