import sys
from pathlib import Path
from typing import Annotated, Any

import typer
from typer.core import TyperCommand

import harness
from harness.cli import options
from harness.errors import format_count

Events = Annotated[
    Path, typer.Argument(metavar="EVENTS", help="A table of detections, or a directory of them.")
]
Verdicts = Annotated[
    Path | None,
    typer.Option(metavar="FILE", help="Leave out the detections whose verdict here is `no`."),
]


class AudioListCommand(TyperCommand):
    """Lets `--audio` take every value up to the next option, as a shell pattern gives them."""

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        expanded: list[str] = []
        for argument in args:
            is_further_path = expanded[-2:-1] == ["--audio"] and not argument.startswith("-")
            expanded += ["--audio", argument] if is_further_path else [argument]
        return super().parse_args(ctx, expanded)


def summarize(
    events: Events,
    audio: options.AudioList,
    by: Annotated[
        str, typer.Option(metavar="COLUMNS", help="Any of site, date and hour.")
    ] = "site,date,hour",
    out: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="A table, with an .html page beside it. Else stdout."),
    ] = None,
    verdicts: Verdicts = None,
    classes: options.Classes = None,
    site_pattern: options.SitePattern = None,
    time_pattern: options.TimePattern = None,
    timezone: options.Timezone = None,
    recorder_timezone: options.RecorderTimezone = None,
    overwrite: options.Overwrite = False,
) -> None:
    """Count events by site, date and hour."""
    arguments = options.get_arguments(locals())
    harness.summarize(**{"out": sys.stdout, **arguments})


def clips(
    events: Events,
    audio: options.AudioList,
    out: Annotated[Path, typer.Option(metavar="DIR", help="Gets a directory for each class.")],
    context: Annotated[
        float, typer.Option(metavar="SECONDS", help="The audio to keep on each side of an event.")
    ] = 1.0,
    best: Annotated[
        int | None, typer.Option(metavar="N", help="Only each class's N most confident events.")
    ] = None,
    sample: Annotated[
        int | None, typer.Option(metavar="N", help="Only N random events of each class.")
    ] = None,
    seed: Annotated[int, typer.Option(metavar="N", help="Seeds --sample.")] = 0,
    verdicts: Verdicts = None,
    classes: options.Classes = None,
    overwrite: options.Overwrite = False,
) -> None:
    """Cut detections out of their recordings."""
    table = harness.extract_clips(**options.get_arguments(locals()))
    print(f"Wrote {format_count(len(table), 'clip')} to {out}.")
