"""One-to-one matching of detections to labelled events."""

from collections import deque

import numpy as np

from harness.scoring.arrays import Indices


def find_maximum_matching(event: Indices, detection: Indices) -> tuple[Indices, Indices]:
    """Return a maximum bipartite matching of the candidate pairs `(event[i], detection[i])`."""
    is_isolated = (np.bincount(event)[event] == 1) & (np.bincount(detection)[detection] == 1)
    adjacency = _build_adjacency(detection[~is_isolated], event[~is_isolated])
    matched_source = _match_greedily(adjacency)
    matched = set(matched_source.values())
    for start in adjacency:
        if start not in matched:
            _augment_matching(start, adjacency, matched_source)
    return (
        np.append(event[is_isolated], np.fromiter(matched_source.keys(), np.intp)),
        np.append(detection[is_isolated], np.fromiter(matched_source.values(), np.intp)),
    )


def find_greedy_matching(event: Indices, detection: Indices) -> Indices:
    """Return the events that are matched when each takes its first unmatched candidate."""
    return np.fromiter(_match_greedily(_build_adjacency(event, detection)).values(), np.intp)


def _build_adjacency(sources: Indices, targets: Indices) -> dict[int, list[int]]:
    adjacency: dict[int, list[int]] = {}
    for source, target in zip(sources.tolist(), targets.tolist(), strict=True):
        adjacency.setdefault(source, []).append(target)
    return adjacency


def _match_greedily(adjacency: dict[int, list[int]]) -> dict[int, int]:
    matched_source: dict[int, int] = {}
    for source, neighbours in adjacency.items():
        free_target = next((target for target in neighbours if target not in matched_source), None)
        if free_target is not None:
            matched_source[free_target] = source
    return matched_source


def _augment_matching(
    start: int, adjacency: dict[int, list[int]], matched_source: dict[int, int]
) -> None:
    """Match `start` along the shortest augmenting path, if one exists."""
    predecessor: dict[int, int | None] = {}
    queue: deque[int | None] = deque([None])
    while queue:
        current = queue.popleft()
        for target in adjacency[start if current is None else matched_source[current]]:
            if target in predecessor:
                continue
            predecessor[target] = current
            if target in matched_source:
                queue.append(target)
                continue
            previous = predecessor[target]
            while previous is not None:
                matched_source[target] = matched_source[previous]
                target, previous = previous, predecessor[previous]
            matched_source[target] = start
            return
