"""Content hashes of JSON values and files."""

import hashlib
import json
from pathlib import Path
from typing import Any

HASH_LENGTH = 24


def hash_json(value: Any) -> str:
    """Hash a JSON value, ignoring key order. Training seeds derive from it: never change it."""
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()[:HASH_LENGTH]


def hash_file(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()[:HASH_LENGTH]
