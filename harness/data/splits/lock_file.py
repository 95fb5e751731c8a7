"""The file beside a data set file that records its held-out splits, so that they never move."""

import json
from pathlib import Path

from harness.data.splits.splitting import Assignments
from harness.storage.files import atomic_write, read_versioned_json
from harness.tables.parsing.json_files import validate_json

FORMAT = 1

Draws = dict[str, Assignments]
"""By the name, share and seed of a held-out split."""


def read_lock_file(path: Path | None) -> Draws:
    """Return the recorded draws, or none if there is no file."""
    if path is None or not path.exists():
        return {}
    return validate_json(path, Draws, read_versioned_json(path, FORMAT).get("draws"))


def update_lock_file(path: Path, draws: Draws) -> list[str]:
    """Write `draws` if they differ from the file's. Return a note if it cannot be written."""
    try:
        if draws != read_lock_file(path):
            with atomic_write(path) as temporary:
                temporary.write_text(json.dumps({"format": FORMAT, "draws": draws}), "utf-8")
    except OSError as error:
        return [
            f"Cannot record the held-out splits in {path}: {error.strerror}. Before you add or "
            "remove recordings, load a data set file that is in a writable directory."
        ]
    return []
