"""File locks that are freed when their holder is killed, on any file system."""

import errno
import uuid
from contextlib import suppress
from functools import cache
from pathlib import Path

from filelock import BaseFileLock, FileLock, SoftFileLease, Timeout

LEASE_SECONDS = 120.0
_FLOCK_UNSUPPORTED_ERRNOS = (errno.ENOSYS, errno.ENOLCK, errno.EOPNOTSUPP)


def create_lock(path: Path) -> BaseFileLock:
    """Return an operating-system lock on `path`, or a lease where `flock` is unsupported.

    The holder of a lease renews it from a thread, and another process can take it over after
    `LEASE_SECONDS` without a renewal. filelock's default fallback is a plain marker file, which
    a process on another host cannot recognize as stale.
    """
    path.parent.mkdir(exist_ok=True)
    if _supports_flock(path.parent):
        return FileLock(path)
    return SoftFileLease(path, lease_duration=LEASE_SECONDS)


def is_locked(path: Path) -> bool:
    """Return whether a live process holds the lock. For a lease, this waits for it to expire."""
    lock = create_lock(path)
    timeout = 1.5 * LEASE_SECONDS if isinstance(lock, SoftFileLease) else 0
    with suppress(Timeout), lock.acquire(timeout):
        return False
    return True


@cache
def _supports_flock(directory: Path) -> bool:
    probe_path = directory / f".probe{uuid.uuid4().hex}"
    try:
        with FileLock(probe_path, fallback_to_soft=False):
            return True
    except OSError as error:
        if error.errno not in _FLOCK_UNSUPPORTED_ERRNOS:
            raise
        return False
    finally:
        probe_path.unlink(missing_ok=True)
