"""Orders detections for review, and leaves out those that have a verdict."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from itertools import islice

import numpy as np
import pandas as pd

from harness.search.verdicts import Verdict
from harness.tables.events import COLUMNS as EVENT_COLUMNS

COLUMNS = [*EVENT_COLUMNS, "confidence"]

CONFIDENT_COUNT = 5
"""A class's first verdicts are on its most confident detections, which show that it occurs."""
INFORMATIVE_CONFIDENCE = 0.4
NEIGHBOURHOOD_SECONDS = 10
NEIGHBOUR_PENALTY = 0.1
"""The cost, in confidence, of each verdict or earlier candidate in the same neighbourhood."""
MAX_QUEUE_LENGTH = 2000


def order_candidates(detections: pd.DataFrame, verdicts: Sequence[Verdict]) -> pd.DataFrame:
    """Return one class's `detections` whose verdicts would teach most, first to last."""
    distances = (detections["confidence"] - INFORMATIVE_CONFIDENCE).abs()
    confident_count = max(0, CONFIDENT_COUNT - len(verdicts))
    confident = _spread_out(detections, -detections["confidence"], verdicts)[:confident_count]
    labels = confident.append(_spread_out(detections, distances, verdicts)).unique()
    return detections.loc[labels]


def _spread_out(
    detections: pd.DataFrame, costs: "pd.Series[float]", verdicts: Sequence[Verdict]
) -> pd.Index:
    """Return the index labels of the lowest `costs`, after `NEIGHBOUR_PENALTY` is added."""
    costs = costs.nsmallest(MAX_QUEUE_LENGTH + len(verdicts))
    neighbour_counts: dict[tuple[str, float], int] = defaultdict(int)
    reviewed = [(verdict.filename, verdict.onset) for verdict in verdicts]
    candidates = detections.loc[costs.index, ["filename", "onset"]].itertuples(index=False)
    counts = []
    for filename, onset in (*reviewed, *candidates):
        neighbourhood = filename, onset // NEIGHBOURHOOD_SECONDS
        counts.append(neighbour_counts[neighbourhood])
        neighbour_counts[neighbourhood] += 1
    penalties = NEIGHBOUR_PENALTY * np.array(counts[len(reviewed) :])
    return (costs + penalties).sort_values(kind="stable").index


def select_unreviewed(
    queue: pd.DataFrame,
    verdicts: Iterable[Verdict],
    count: int,
    is_exact: Callable[[Verdict], bool] = lambda verdict: False,
) -> pd.DataFrame:
    """Return the first `count` rows of one class's `queue` that none of its `verdicts` answers.

    A verdict answers a row if they share at least half of the shorter span, since refitting and
    dragging move bounds. One for which `is_exact` is true answers only the row with its bounds.
    """
    exact_keys, spans = set(), defaultdict(list)
    for verdict in verdicts:
        exact_keys.add(verdict.key[:3])
        if not is_exact(verdict):
            spans[verdict.filename].append((verdict.onset, verdict.offset))
    bounds_by_name = {name: np.array(pairs).T for name, pairs in spans.items()}

    def is_answered(filename: str, onset: float, offset: float) -> bool:
        if (filename, onset, offset) in exact_keys:
            return True
        if filename not in bounds_by_name:
            return False
        onsets, offsets = bounds_by_name[filename]
        overlaps = np.minimum(offsets, offset) - np.maximum(onsets, onset)
        return bool((2 * overlaps >= np.minimum(offsets - onsets, offset - onset)).any())

    rows = enumerate(zip(queue["filename"], queue["onset"], queue["offset"], strict=True))
    positions = (position for position, row in rows if not is_answered(*row))
    return queue.iloc[list(islice(positions, count))].astype({"filename": str, "event_label": str})
