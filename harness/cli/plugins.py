import json
from typing import Annotated

import typer

import harness
from harness.cli import options


def plugins(
    kind: Annotated[str | None, typer.Argument(metavar="[KIND]", help="Such as models.")] = None,
    files: options.Plugins = None,
    as_json: options.Json = False,
) -> None:
    """List the plugins with their options."""
    listing = harness.list_plugins(kind, plugins=files or ())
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
