"""How often the 95% interval of Check holds the true precision, where events are rare.

    python -m benchmarks.check_coverage DATA SEARCH_DIRECTORY

SEARCH_DIRECTORY is one that search_by_example.py made. For each class, a trial keeps a random half
of the recordings without it, and recordings with it until its events would fill 2% of the time.
The simulated reviewer then checks 48 detections, and every threshold's interval is counted.
"""

import sys
from pathlib import Path

import numpy as np
import pandas as pd

import harness
from benchmarks.search_by_example import judge_candidates, read_events
from harness.review.precision import StratifiedSample
from harness.search.verdicts import get_verdict_key

MAX_EVENT_SHARE = 0.02
CHECK_COUNT = 48
TRIAL_COUNT = 10


def main(data: str, directory: str) -> None:
    review, events = harness.open_review(directory), read_events(Path(data), "strong")
    durations = pd.Series({name: audio.duration for name, audio in review.recordings.items()})
    rng, results = np.random.default_rng(0), []
    for label, detections in review.search.detections.items():
        judged = judge_candidates(detections.astype({"filename": str}), events)
        spans = events[events.event_label == label]
        event_seconds = (spans.offset - spans.onset).groupby(spans.filename).sum()
        for trial in range(TRIAL_COUNT):
            background = durations.drop(event_seconds.index).sample(frac=0.5, random_state=rng)
            cumulative = event_seconds.sample(frac=1, random_state=rng).cumsum()
            names = cumulative.index[cumulative < MAX_EVENT_SHARE * background.sum()]
            table = judged[judged.filename.isin([*background.index, *names])]
            table = table.assign(filename=f"{trial}/" + table.filename)  # another sampling order
            sample = StratifiedSample(table)
            checked = table.loc[sample.list_next({}, CHECK_COUNT)].itertuples(index=False)
            answers = {get_verdict_key(*row[:4]): row.verdict for row in checked}
            for row in sample.estimate_precision(answers, hours=1).itertuples():
                precision = (table.verdict[table.confidence > row.threshold] == "yes").mean()
                is_covered = row.precision_low - 1e-9 <= precision <= row.precision_high + 1e-9
                results.append((is_covered, row.precision_high - row.precision_low))
    coverage, width = np.mean(results, axis=0)
    print(f"{len(results)} intervals: {coverage:.1%} hold the precision; mean width {width:.2f}")


if __name__ == "__main__":
    main(*sys.argv[1:])
