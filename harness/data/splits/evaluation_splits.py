"""Provides the `select` and test splits, and keeps their audio out of training."""

from collections.abc import Collection, Iterable, Mapping
from dataclasses import replace

from harness.data.dataset import TRAINING_SPLITS, Split
from harness.data.schema import DatasetConfig
from harness.data.splits import leaks
from harness.data.splits.sites import SiteResolver
from harness.data.splits.splitting import partition_split
from harness.errors import HarnessError, format_count, format_truncated_list

LABELLED_SPLITS = ("strong", "weak")
NON_TEST_SPLITS = (*TRAINING_SPLITS, "select")


def separate_evaluation_splits(
    splits: Mapping[str, Split], config: DatasetConfig, notes: list[str]
) -> dict[str, Split]:
    """Return `splits` with `select` and a test split, and without leaks. Append to `notes`."""
    separator = _Separator(dict(splits), notes)
    separator.resolve_sites()
    test_names = [name for name in splits if name not in NON_TEST_SPLITS]
    if not test_names:
        separator.hold_out("test", config.test_share, config.seed)
    elif "select" in splits:
        for name in test_names:
            _check_distinct(splits[name], splits["select"])
    for name in test_names or ["test"]:
        separator.remove_leaks(name, NON_TEST_SPLITS)
    if "select" not in separator.splits:
        separator.hold_out("select", config.select_share, config.seed)
    separator.remove_leaks("select", TRAINING_SPLITS)
    return separator.splits


def _check_distinct(test: Split, select: Split) -> None:
    """Reject a recording that the data set file states for both splits."""
    pairs = [
        f"{test.recordings[index].audio.path} in {test.name} is the same audio as "
        f"{duplicate.audio.path} in select"
        for index, duplicate in leaks.find_identical(test.recordings, select.recordings).items()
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

    def _get_splits(self, names: Iterable[str]) -> list[Split]:
        return [self.splits[name] for name in names if name in self.splits]

    def resolve_sites(self) -> None:
        """Give unlabelled recordings the site that their path identifies."""
        if "unlabeled" not in self.splits or not any(s.sites for s in self.splits.values()):
            return
        resolver = SiteResolver(r for split in self.splits.values() for r in split)
        recordings = tuple(map(resolver.resolve, self.splits["unlabeled"]))
        self.splits["unlabeled"] = replace(self.splits["unlabeled"], recordings=recordings)
        names = [recording.name for recording in recordings if recording.site is None]
        if names:
            self.notes.append(
                f"unlabeled: the paths of {len(names)} clips name no known site, so they may be "
                f"from a held-out one: {format_truncated_list(names, 3)}. Set site_pattern."
            )

    def hold_out(self, name: str, share: float, seed: int) -> None:
        """Move `share` of the best-labelled training split to a new split called `name`."""
        labelled_splits = self._get_splits(LABELLED_SPLITS)
        if not labelled_splits:
            raise HarnessError("Every labelled training clip is a copy of test audio.")
        source = labelled_splits[0]
        partition = partition_split(source, share, [seed, name])
        unit = "site" if source.sites else "recording"
        if not partition.held_out:
            group_count = len({recording.group for recording in source})
            raise HarnessError(
                f"There is no `{name}` split, and none of the {group_count} labelled {unit}s can "
                f"be held out without taking a class from training. Add {unit}s, or state `{name}`."
            )
        held_out = self.splits[name] = Split(name, partition.held_out)
        self.splits[source.name] = replace(source, recordings=partition.training)
        group_count = len({recording.group for recording in held_out})
        groups = format_count(group_count, unit)
        if partition.gap_seconds:
            groups = format_count(group_count, "span")
            groups += f" of time, {partition.gap_seconds:g} s apart from the training spans,"
        self.notes.append(
            f"{name}: {groups} held out, "
            f"{sum(held_out.durations) / sum(source.durations):.0%} of the hours, seed {seed}."
        )
        for split in labelled_splits[1:]:
            self._remove_sites(split.name, held_out.sites, name)

    def remove_leaks(self, name: str, candidate_names: Iterable[str]) -> None:
        """Remove the audio of the split `name` from the splits `candidate_names`."""
        evaluation = self.splits[name].recordings
        for split in self._get_splits(candidate_names):
            indices = leaks.find_copies(split.recordings, evaluation)
            indices |= leaks.find_video_overlaps(split.recordings, evaluation)
            overlaps = leaks.find_shared_passages(split.recordings, evaluation)
            if split.name == "unlabeled":
                indices |= overlaps
            elif overlaps - indices:
                # Mixtures over one background share passages too, so labelled clips are kept.
                self._add_note(
                    split, overlaps - indices, f"share a passage with {name}, but are kept"
                )
            self._remove(split, indices, f"hold audio of {name}")
        training_sites = [split.sites for split in self._get_splits(LABELLED_SPLITS)]
        self._remove_sites("unlabeled", self.splits[name].sites.difference(*training_sites), name)

    def _remove_sites(self, name: str, sites: set[str], evaluation_name: str) -> None:
        for split in self._get_splits([name]):
            indices = {index for index, recording in enumerate(split) if recording.site in sites}
            self._remove(split, indices, f"are from sites of {evaluation_name}")

    def _remove(self, split: Split, indices: Collection[int], reason: str) -> None:
        if not indices:
            return
        self._add_note(split, indices, f"{reason} and are left out")
        recordings = tuple(r for index, r in enumerate(split) if index not in indices)
        if recordings:
            self.splits[split.name] = replace(split, recordings=recordings)
        else:
            del self.splits[split.name]

    def _add_note(self, split: Split, indices: Collection[int], predicate: str) -> None:
        names = format_truncated_list((split.recordings[i].name for i in sorted(indices)), 3)
        self.notes.append(f"{split.name}: clips that {predicate} ({len(indices)}): {names}.")
