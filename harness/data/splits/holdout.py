"""Seeded partitions of a split. A group, which is a recording or a site, is never divided."""

from collections import Counter, defaultdict
from collections.abc import Mapping
from statistics import median

from harness.data.dataset import Split
from harness.storage.hashing import hash_json


def shuffle_groups(split: Split, seed: object) -> list[str]:
    """Return the groups in a random order that adding a recording does not otherwise change."""
    groups = {recording.group for recording in split}
    return sorted(groups, key=lambda group: hash_json([seed, group]))


def get_fold_groups(split: Split, fold: int, fold_count: int) -> set[str]:
    """Return the groups of the fold with index `fold`, unless there is one group."""
    groups = shuffle_groups(split, "folds")
    return set(groups[fold::fold_count]) if len(groups) > 1 else set()


def select_holdout_groups(
    split: Split, share: float, seed: object, fixed: Mapping[str, bool] | None = None
) -> set[str]:
    """Return groups with about `share` of the split's duration, from 0 to 1.

    Every class keeps a group in training, and gets a held-out group too where one is short enough.
    The result is empty if `share` is 0 or no group can be spared. `fixed` says of some groups
    whether they are held out.
    """
    classes: dict[str, set[str]] = defaultdict(set)
    microseconds: Counter[str] = Counter()
    for recording in split:
        classes[recording.group].update(recording.labels)
        microseconds[recording.group] += max(1, round(recording.audio.duration * 1e6))
    groups = shuffle_groups(split, seed)
    if not share or len(groups) < 2:
        return set()
    # In units of the mean duration, so that groups of equal duration are counted exactly.
    total_microseconds = microseconds.total()
    sizes = {group: microseconds[group] * len(groups) / total_microseconds for group in groups}
    target_size, median_size = share * len(groups), median(sizes.values())
    total_counts = Counter(label for labels in classes.values() for label in labels)
    fixed = fixed or {}
    holdout_groups = {group for group in fixed if fixed[group]}
    holdout_counts = Counter(label for group in holdout_groups for label in classes[group])
    holdout_size = sum(sizes[group] for group in sorted(holdout_groups))

    def try_hold_out(group: str) -> None:
        nonlocal holdout_size
        keeps_classes = all(holdout_counts[c] + 1 < total_counts[c] for c in classes[group])
        is_free = group not in holdout_groups and group not in fixed
        if keeps_classes and is_free and len(holdout_groups) + 1 < len(groups):
            holdout_groups.add(group)
            holdout_counts.update(classes[group])
            holdout_size += sizes[group]

    def approaches_target(group: str) -> bool:
        midpoint = holdout_size + sizes[group] / 2
        is_odd = len(holdout_groups) % 2 == 1  # a tie rounds to an even count
        return midpoint < target_size or (midpoint == target_size and is_odd)

    # A missing class is worth exceeding the target, by a group of ordinary duration.
    for group in groups:
        adds_class = any(not holdout_counts[label] for label in classes[group])
        if adds_class and (sizes[group] <= median_size or approaches_target(group)):
            try_hold_out(group)
    for group in groups:
        if approaches_target(group):
            try_hold_out(group)
    for group in sorted(groups, key=sizes.__getitem__):
        if not holdout_groups:
            try_hold_out(group)
    return holdout_groups
