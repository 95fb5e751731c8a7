"""Measure, verify and clean a store."""

import time
from collections.abc import Collection
from typing import Any

from harness.errors import HarnessError, format_suggestion
from harness.experiment.store import Store
from harness.storage.files import AnyPath

KINDS = (
    "demo",
    "features",
    "train",
    "label",
    "model",
    "score",
    "report",
    "embeddings",
    "unfinished",
)


def manage_store(
    store: AnyPath | None = None,
    *,
    clean: Collection[str] = (),
    unused_days: float = 0,
    verify: bool = False,
) -> dict[str, Any]:
    """Measure a store's disk usage and delete cached jobs, as `harness store` does.

    Args:
        store: The directory of cached jobs. The default is `HARNESS_STORE`, or the user's cache.
        clean: The kinds of job to delete, which may include "unfinished" or "all".
        unused_days: Count and delete only the jobs that no run has used for this many days.
        verify: First hash every entry in full, and delete the corrupt ones.

    Returns:
        The store's "root", the numbers of "verified" and "corrupt" entries, and under "kinds" the
        "jobs" and "bytes" of each kind, and whether they were "deleted".
    """
    for kind in clean:
        if kind not in (*KINDS, "all"):
            suggestion = format_suggestion(kind, [*KINDS, "all"])
            raise HarnessError(f"--clean: no kind '{kind}'. {suggestion}")
    job_store = Store.open(store)
    entries = job_store.list_directories("results") if verify else []
    corrupt_paths = [path for path in entries if not job_store.verify(path.name)]
    if corrupt_paths:
        job_store.remove(corrupt_paths)
    used_before = time.time() - unused_days * 86400
    kinds = {}
    for kind in KINDS:
        paths = job_store.list_directories("work")
        if kind != "unfinished":
            paths = job_store.list_directories("results", kind)
        paths = [path for path in paths if path.stat().st_mtime <= used_before]
        files = [file for path in paths for file in path.rglob("*") if file.is_file()]
        byte_count = sum(file.stat().st_size for file in files)
        is_deleted = kind in clean or "all" in clean
        if is_deleted:
            job_store.remove(paths)
        kinds[kind] = {"jobs": len(paths), "bytes": byte_count, "deleted": is_deleted}
    counts = {"verified": len(entries), "corrupt": len(corrupt_paths)}
    return {"root": str(job_store.root), **counts, "kinds": kinds}
