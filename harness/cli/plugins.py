import json
from typing import Annotated

import typer

from harness.cli import options
from harness.errors import HarnessError, format_suggestion


def plugins(
    kind: Annotated[str | None, typer.Argument(metavar="[KIND]", help="Such as models.")] = None,
    files: options.Plugins = None,
    as_json: options.Json = False,
) -> None:
    """List the plugins with their options."""
    from harness.registry import Registry
    from harness.registry.hookspecs import KINDS

    if kind is not None and kind not in KINDS:
        raise HarnessError(f"There is no kind '{kind}'. {format_suggestion(kind, KINDS)}")
    registry = Registry.discover(files or ())
    listing = {
        listed_kind: {
            name: registry.describe(listed_kind, name)
            for name in sorted(registry.registrations[listed_kind])
        }
        for listed_kind in ([kind] if kind else KINDS)
    }
    for package, failure in registry.failures.items():
        typer.echo(f"{package} failed to load: {failure}", err=True)
    if as_json:
        print(json.dumps(listing, indent=2))
        return
    for listed_kind, descriptions in listing.items():
        print(listed_kind)
        for name, plugin in descriptions.items():
            print(f"  {name} ({plugin['package']}): {plugin.get('error') or plugin['summary']}")
            for option, details in plugin.get("options", {}).items():
                default = f" = {json.dumps(details['default'])}" if "default" in details else ""
                scale_defaults = "".join(
                    f"; {scale} {json.dumps(value)}" for scale, value in details["scales"].items()
                )
                print(f"      {option}: {details['type']}{default}{scale_defaults}")
