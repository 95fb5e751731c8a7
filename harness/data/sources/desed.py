"""Recognises the directory layouts that DESED's download scripts have written."""

from pathlib import Path
from typing import Any, NamedTuple

from harness.audio import find_audio
from harness.data.schema import SourceConfig
from harness.errors import HarnessError
from harness.tables.names import has_audio_suffix


class Location(NamedTuple):
    """Where one split may be."""

    audio: str
    """The directory, below `audio/`."""
    table: str | None
    """The label table, below `metadata/`, without its extension."""
    base: str = ""
    """The directory, below the root, that has `audio/` and `metadata/`."""


def _list_synthetic_locations(directory: str) -> list[Location]:
    return [Location(directory, directory, base) for base in ("", "dcase_synth")]


_ROOTS = ("", "dataset", "dcase/dataset", "dcase2021/dataset", "dcase2019/dataset")
_STRONG_2021 = _list_synthetic_locations("train/synthetic21_train/soundscapes")
# By split, in order of preference.
_LOCATIONS = {
    "strong": [
        *_STRONG_2021,
        Location("train/synthetic20/soundscapes", "train/synthetic20/soundscapes"),
        Location("train/synthetic", "train/synthetic"),
    ],
    "weak": [Location("train/weak", "train/weak")],
    "unlabeled": [Location("train/unlabel_in_domain", None)],
    "select": _list_synthetic_locations("validation/synthetic21_validation/soundscapes"),
    "test": [
        Location("validation/validation", "validation/validation"),
        Location("validation", "validation/validation"),
    ],
    "public": [Location("eval/public", "eval/public")],
}


def find_desed_root(directory: Path) -> Path | None:
    """Return the directory at or below `directory` that has DESED's `audio/` and `metadata/`."""
    for root in (directory / relative_root for relative_root in _ROOTS):
        for locations in _LOCATIONS.values():
            # `audio/validation` alone is too common a name to identify the layout.
            directories = _list_directories(root, [c for c in locations if "/" in c.audio])
            if any(path.exists() for path in (*directories, *_list_tables(root, locations))):
                return root
    return None


def find_desed_splits(root: Path, configured_splits: set[str], notes: list[str]) -> dict[str, Any]:
    """Return the data set file's keys for the splits in `root`, except `configured_splits`."""
    names = [name for name in _LOCATIONS if name not in configured_splits]
    sources = {name: _find_source(root, name, notes) for name in names}
    if (root / "audio/train/strong_label_real").exists():
        notes.append("strong_label_real is external data, and is left out.")
    public = sources.pop("public", None)
    return {**sources, "tests": {"public": public} if public else {}}


def _find_source(root: Path, split: str, notes: list[str]) -> list[SourceConfig]:
    locations = _LOCATIONS[split]
    for location in locations:
        directory = next(filter(_has_audio, _list_directories(root, [location])), None)
        if directory is None:
            continue
        if location.table is None:
            return [SourceConfig(audio=str(directory))]
        # The audio and the table of the synthetic splits may be in different bases.
        tables = _list_tables(root, [c for c in locations if c.table == location.table])
        table = next(filter(Path.is_file, tables), None)
        if table is None:
            raise HarnessError(f"{split}: {directory} has audio, but {tables[0]} does not exist.")
        if split == "strong" and location not in _STRONG_2021:
            notes.append(f"strong: {location.audio} is an earlier year's set than the 2021 one.")
        return [SourceConfig(audio=str(directory), labels=str(table))]
    # The public set's table comes with DESED's metadata, whether or not its audio is downloaded.
    if split == "public":
        return []
    directory = _list_directories(root, locations)[0]
    # So do the tables of earlier years.
    current = [location for location in locations if location.table == locations[0].table]
    table = next(filter(Path.is_file, _list_tables(root, current)), None)
    if table:
        raise HarnessError(f"{split}: {table} has labels, but {directory} has no audio.")
    notes.append(f"{split}: left out, as there is no audio in {directory}.")
    return []


def _list_directories(root: Path, locations: list[Location]) -> list[Path]:
    # The originals come first: the `_16k` copies have lost everything above 8 kHz.
    suffixes = ("", "_16k")
    return [root / c.base / "audio" / f"{c.audio}{end}" for c in locations for end in suffixes]


def _list_tables(root: Path, locations: list[Location]) -> list[Path]:
    labelled = [location for location in locations if location.table]
    suffixes = (".tsv", ".csv")
    return [root / c.base / "metadata" / f"{c.table}{end}" for c in labelled for end in suffixes]


def _has_audio(directory: Path) -> bool:
    if not directory.is_dir():
        return False
    if any(has_audio_suffix(path.name) for path in directory.glob("[!.]*")):
        return True
    # Directly below `audio`, the subdirectories hold other splits.
    return directory.parent.name != "audio" and bool(find_audio(directory))
