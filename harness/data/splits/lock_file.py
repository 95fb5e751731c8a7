"""The file beside a data set file that records its held-out splits, so that they never move."""

import json
from base64 import b64decode, b64encode
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import Annotated

from platformdirs import user_data_path
from pydantic import AfterValidator, BaseModel

from harness.audio import AudioFile
from harness.audio.landmarks import LANDMARK_TYPE
from harness.data.dataset import Recording
from harness.data.splits.splitting import Assignments
from harness.storage.files import atomic_write, read_versioned_json
from harness.storage.hashing import hash_json
from harness.tables.parsing.json_files import validate_json

FORMAT = 1


def _check_landmarks(text: str) -> str:
    if len(b64decode(text)) % LANDMARK_TYPE.itemsize:
        raise ValueError("the landmarks are truncated")
    return text


class Lock(BaseModel):
    """The content of a lock file."""

    format: int = FORMAT
    draws: dict[str, Assignments] = {}
    """By the name, share and seed of a held-out split."""
    landmarks: dict[str, Annotated[str, AfterValidator(_check_landmarks)]] = {}
    """By content hash, in Base64. They identify a file's passages after it has been removed."""

    def add_files(self, recordings: Iterable[Recording]) -> list[Recording]:
        """Record the files without a site. Return an empty recording for each absent file."""
        present = {r.content_hash: r.audio.landmarks for r in recordings if r.site is None}
        self.landmarks |= {key: b64encode(present[key]).decode() for key in present}
        return [
            Recording(key, AudioFile(Path(key), 0, landmarks=b64decode(text)), key)
            for key, text in self.landmarks.items()
            if key not in present
        ]


def _get_user_copy_path(path: Path) -> Path:
    """Return the path that replaces the lock file `path` if that cannot be written."""
    return user_data_path("sed-harness", appauthor=False) / f"{hash_json(str(path))}.lock"


def read_lock_file(path: Path | None) -> Lock:
    """Return the content of the user's copy of `path`, or else of `path`, or else an empty one."""
    for file in filter(Path.exists, (_get_user_copy_path(path), path) if path else ()):
        return validate_json(file, Lock, read_versioned_json(file, FORMAT))
    return Lock()


def update_lock_file(path: Path, lock: Lock) -> list[str]:
    """Write `lock` if it has changed. Return a note unless `path` holds it."""
    user_copy = _get_user_copy_path(path)
    for file in [user_copy] if user_copy.exists() else [path, user_copy]:
        with suppress(OSError):
            if lock != read_lock_file(path):
                with atomic_write(file) as temporary:
                    temporary.write_text(json.dumps(lock.model_dump()), "utf-8")
            return [] if file == path else [f"The held-out splits are recorded in {file}."]
    return [f"Neither {path} nor {user_copy} is writable, so new recordings may move the splits."]
