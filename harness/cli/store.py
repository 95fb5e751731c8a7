from typing import Annotated

import typer

from harness.cli import options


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
    """Show or clean the cache of jobs."""
    from harness.experiment.store_usage import manage_store
    from harness.formatting import format_byte_count

    usage = manage_store(store, clean=clean or (), unused_days=unused_days, verify=verify)
    if verify:
        print(f"Verified {usage['verified']} entries, and deleted {usage['corrupt']} corrupt ones.")
    print(usage["root"])
    for kind, item in usage["kinds"].items():
        line = f"  {kind:<11}{item['jobs']:>6} jobs {format_byte_count(item['bytes']):>10}"
        print(f"{line}  freed" if item["deleted"] else line)
