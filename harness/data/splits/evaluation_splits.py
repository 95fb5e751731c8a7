"""Provides the `select` and test splits, and keeps their audio out of training."""

from collections.abc import Collection, Iterable, Mapping
from dataclasses import replace

from harness.data.dataset import TRAINING_SPLITS, Split
from harness.data.schema import DatasetConfig
from harness.data.splits import leaks
from harness.data.splits.lock_file import Lock
from harness.data.splits.splitting import LEFT_OUT, TRAINING, get_assignment_key, partition_split
from harness.errors import HarnessError, format_count, format_truncated_list

LABELLED_SPLITS = ("strong", "weak")
NON_TEST_SPLITS = (*TRAINING_SPLITS, "select")


def separate_evaluation_splits(
    splits: Mapping[str, Split], config: DatasetConfig, lock: Lock, notes: list[str]
) -> dict[str, Split]:
    """Return `splits` with `select` and a test split, and no leaks. Extend `lock` and `notes`."""
    separator = _Separator(dict(splits), notes)
    test_names = [name for name in splits if name not in NON_TEST_SPLITS]
    for name in test_names:
        if "select" in splits:
            _check_distinct(splits[name], splits["select"])
        separator.remove_leaks(name, NON_TEST_SPLITS)
    if "select" in separator.splits:
        separator.remove_leaks("select", TRAINING_SPLITS)
    if not test_names:
        separator.hold_out("test", config.test_share, config.seed, lock)
    if "select" not in separator.splits:
        separator.hold_out("select", config.select_share, config.seed, lock)
    separator.get_labelled_split()
    return separator.splits


def _check_distinct(test: Split, select: Split) -> None:
    """Reject a recording that the data set file states for both splits."""
    pairs = [
        f"{test.recordings[index].audio.path} in {test.name} is the same audio as "
        f"{select.recordings[other_index].audio.path} in select"
        for index, other_index in sorted(leaks.find_identical(test.recordings, select.recordings))
    ]
    if pairs:
        raise HarnessError(
            f"{format_truncated_list(pairs, 3)}. Remove one of each pair, or list it under "
            "`exclude` in a data set file."
        )


class _Separator:
    """Edits `splits` in place, and describes each edit in `notes`."""

    def __init__(self, splits: dict[str, Split], notes: list[str]) -> None:
        self.splits, self.notes = splits, notes
        self._has_sites = any(split.sites for split in self._get_splits(LABELLED_SPLITS))

    def _get_splits(self, names: Iterable[str]) -> list[Split]:
        return [self.splits[name] for name in names if name in self.splits]

    def get_labelled_split(self) -> Split:
        """Return the best-labelled training split, which must exist."""
        for split in self._get_splits(LABELLED_SPLITS):
            if split.classes:
                return split
        raise HarnessError(
            "Every labelled training clip holds audio of a held-out split, or is from its sites."
        )

    def hold_out(self, name: str, share: float, seed: int, lock: Lock) -> None:
        """Move `share` of the best-labelled training split to a new split called `name`."""
        source = self.get_labelled_split()
        draw_key = f"{name}, share {share}, seed {seed}"
        advice = " Deleting the data set's .lock file draws anew." if draw_key in lock.draws else ""
        assignments = lock.draws.setdefault(draw_key, {})
        removed = [r for r in lock.add_files(source) if r.content_hash in assignments]
        training, held_out = partition_split(source, share, [seed, name], assignments, removed)
        unit = "site" if source.sites else "recording"
        if not held_out or not training:
            raise HarnessError(
                f"There is no `{name}` split, and none of the {len({r.group for r in source})} "
                f"labelled {unit}s can be held out without taking a class from training. Add "
                f"{unit}s, or state `{name}`.{advice}"
            )
        groups = format_count(len(set(map(get_assignment_key, held_out))), unit)
        gap_seconds = max(assignments[get_assignment_key(r)].gap_seconds for r in held_out)
        if gap_seconds:
            groups = format_count(len(held_out), "span")
            groups += f" of time, {gap_seconds:g} s apart from the training spans,"
        actual_share = sum(r.audio.duration for r in held_out) / sum(source.durations)
        self.notes.append(
            f"{name}: {groups} held out, {actual_share:.0%} of the hours, seed {seed}."
        )
        # Audio that was held out stays out of training when its labels change or are removed.
        for split in self._get_splits(TRAINING_SPLITS):
            recorded = [assignments.get(get_assignment_key(r), TRAINING) for r in split]
            indices = [i for i, assignment in enumerate(recorded) if assignment != TRAINING]
            if split is source:
                indices = [index for index in indices if recorded[index] == LEFT_OUT]
            self._remove(split, indices, f"hold audio or are from sites of {name}")
        self.splits[name] = Split(name, tuple(held_out))
        self.splits[source.name] = replace(source, recordings=tuple(training))
        self.remove_leaks(name, TRAINING_SPLITS)

    def remove_leaks(self, name: str, candidate_names: Collection[str]) -> None:
        """Remove the audio and the sites of the split `name` from the splits `candidate_names`."""
        evaluation, sites = self.splits[name].recordings, self.splits[name].sites
        for split in self._get_splits(candidate_names):
            indices = {index for index, _ in leaks.find_shared_audio(split.recordings, evaluation)}
            self._remove(split, indices, f"hold audio of {name}")
        for split in self._get_splits(candidate_names):
            indices = {index for index, recording in enumerate(split) if recording.site in sites}
            self._remove(split, indices, f"are from sites of {name}")
        for split in self._get_splits(TRAINING_SPLITS if sites and self._has_sites else ()):
            indices = {index for index, recording in enumerate(split) if recording.site is None}
            reason = "have no site (set site_pattern, site_column or site), may be held-out ones"
            self._remove(split, indices, reason)

    def _remove(self, split: Split, indices: Collection[int], reason: str) -> None:
        if not indices:
            return
        names = format_truncated_list((split.recordings[i].name for i in sorted(indices)), 3)
        self.notes.append(
            f"{split.name}: clips that {reason} and are left out ({len(indices)}): {names}."
        )
        removed = set(indices)
        recordings = tuple(r for index, r in enumerate(split) if index not in removed)
        self.splits[split.name] = replace(split, recordings=recordings)
        if not recordings:
            del self.splits[split.name]
