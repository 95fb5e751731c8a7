"""Atomic file writes, JSON files and the format-version check."""

import json
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from harness.errors import HarnessError

AnyPath = str | os.PathLike[str]


def expand_user(path: AnyPath) -> Path:
    """Expand a leading `~`. Unlike `Path.expanduser`, leave an unknown `~name` unchanged."""
    return Path(os.path.expanduser(path))  # noqa: PTH111


@contextmanager
def atomic_write(path: Path) -> Iterator[Path]:
    """Yield a temporary path, and rename it to `path` if the block raises no exception."""
    path.parent.mkdir(parents=True, exist_ok=True)
    temporary = path.with_name(f".{os.getpid()}.partial.{path.name}")
    try:
        yield temporary
        temporary.replace(path)
    except OSError as error:
        if error.errno and error.filename is None:  # a failed write, as on a full disk
            error.filename = str(path)
        raise
    finally:
        temporary.unlink(missing_ok=True)


def write_json(path: Path, value: Any) -> None:
    with atomic_write(path) as temporary:
        temporary.write_text(json.dumps(value, indent=1, ensure_ascii=False) + "\n", "utf-8")


def read_json(path: Path) -> Any:
    return json.loads(path.read_bytes())


def check_format_version(path: Path, version: int, newest: int) -> None:
    """Raise `HarnessError` if `path` has a format `version` above `newest`, the last supported."""
    if version > newest:
        raise HarnessError(
            f"{path} has format {version}, from a newer sed-harness. "
            f"This one reads up to format {newest}; upgrade it."
        )


def read_versioned_json(path: Path, newest: int) -> dict[str, Any]:
    """Read a JSON object whose `format` must be at most `newest`."""
    try:
        content = read_json(path)
        check_format_version(path, content["format"], newest)
    except (ValueError, KeyError, TypeError, RecursionError):
        raise HarnessError(f"{path} is corrupt: it is not a JSON object with a `format`.") from None
    return content
