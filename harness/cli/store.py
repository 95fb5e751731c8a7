import time
from typing import Annotated

import typer

from harness.cli import options
from harness.errors import HarnessError, format_suggestion

KINDS = ("demo", "features", "train", "label", "model", "score")


def store(
    store: options.Store = None,
    clean: Annotated[
        list[str] | None,
        typer.Option(metavar="KIND", help="Delete jobs of this kind, `unfinished` ones, or `all`."),
    ] = None,
    unused_days: Annotated[
        float, typer.Option(metavar="N", min=0, help="Only those that no run has used for N days.")
    ] = 0,
    verify: Annotated[
        bool, typer.Option("--verify", help="Hash every entry in full, and delete corrupt ones.")
    ] = False,
) -> None:
    """Show the store's disk usage, and delete cached jobs."""
    from harness.experiment.store import Store, get_directory_size
    from harness.formatting import format_byte_count

    job_store = Store.open(store)
    if verify:
        entries = job_store.list_directories("results")
        corrupt_paths = [path for path in entries if not job_store.verify(path.name)]
        if corrupt_paths:
            job_store.remove(corrupt_paths)
        print(f"Verified {len(entries)} entries, and deleted {len(corrupt_paths)} corrupt ones.")
    paths_by_kind = {
        kind: [
            path
            for path in job_store.list_directories("results")
            if path.name.startswith(f"{kind}-")
        ]
        for kind in KINDS
    }
    paths_by_kind["unfinished"] = job_store.list_directories("work")
    for kind in clean or ():
        if kind not in (*paths_by_kind, "all"):
            raise HarnessError(
                f"--clean: no kind '{kind}'. {format_suggestion(kind, [*paths_by_kind, 'all'])}"
            )
    used_before = time.time() - unused_days * 86400
    print(job_store.root)
    for kind, paths in paths_by_kind.items():
        paths = [path for path in paths if path.stat().st_mtime <= used_before]
        size = format_byte_count(sum(map(get_directory_size, paths)))
        line = f"  {kind:<11}{len(paths):>6} jobs {size:>10}"
        if {kind, "all"} & set(clean or ()):
            job_store.remove(paths)
            line += "  freed"
        print(line)
