"""The functions behind `harness data init`, `check` and `synth`."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import yaml

from harness.data.dataset import Dataset
from harness.data.sources import loading
from harness.data.sources.discovery import DatasetDiscovery
from harness.data.synthesis import soundbank
from harness.data.synthesis.mixing import MixtureConfig
from harness.errors import HarnessError
from harness.experiment.store import Store
from harness.storage.files import AnyPath


@dataclass(frozen=True)
class DatasetCheck:
    """The result of `check_dataset`. `dataset` is None if there are `errors`."""

    dataset: Dataset | None
    notes: Sequence[str]
    errors: Sequence[str]


def init_dataset(
    directory: AnyPath,
    *,
    out: AnyPath | None = None,
    site_pattern: str | None = None,
    label_column: str | None = None,
    exclude: Sequence[str] = (),
    ignore_columns: Sequence[str] = (),
    class_directories: bool = False,
    unlabeled: bool = False,
) -> tuple[Path, str]:
    """Write the data set file of `directory`. Return its path, and a summary of each file's role.

    The keyword arguments are the options of `harness data init`.
    """
    out = Path(out) if out else Path(directory, loading.DATASET_FILENAME)
    if out.exists():
        raise HarnessError(f"{out} exists already. Edit it, remove it, or choose another --out.")
    if class_directories and unlabeled:
        raise HarnessError("Give either --class-directories or --unlabeled, not both.")
    base = out.resolve().parent
    discovery = DatasetDiscovery(
        Path(directory).resolve(),
        base,
        label_column,
        exclude,
        ignore_columns,
        "classes" if class_directories else "unlabeled" if unlabeled else None,
    )
    config = discovery.config | ({"site_pattern": site_pattern} if site_pattern else {})
    text = yaml.safe_dump(config, sort_keys=False, allow_unicode=True, default_flow_style=False)
    base.mkdir(parents=True, exist_ok=True)
    out.write_text(text, "utf-8")
    return out, discovery.format_roles()


def check_dataset(data: AnyPath, *, store: AnyPath | None = None) -> DatasetCheck:
    """Read the data set directory or file `data`, and list its problems instead of raising."""
    dataset, diagnostics = loading.check_dataset(Path(data), Store.open(store).get_cache_path)
    notes = [*diagnostics.skipped_clips, *diagnostics.notes]
    return DatasetCheck(dataset, notes, diagnostics.errors)


def synthesize_dataset(
    bank: AnyPath,
    out: AnyPath,
    *,
    clips: int = 800,
    backgrounds: AnyPath | None = None,
    site_pattern: str | None = None,
    seed: int = 0,
    **mixture: Any,
) -> list[str]:
    """Mix the soundbank `bank` into a data set in `out`, and return notes on the soundbank.

    The keyword arguments are the options of `harness data synth`. `mixture` takes `seconds`,
    `events`, `snr_db`, `longest_event`, `empty_share` and, for `--rate`, `sample_rate`.
    """
    config = MixtureConfig(**mixture)
    background_directory = Path(backgrounds) if backgrounds else None
    return soundbank.synthesize_dataset(
        Path(bank), Path(out), clips, config, background_directory, site_pattern, seed
    )
