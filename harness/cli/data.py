"""`harness data`: describes, checks and synthesises data sets."""

import json
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

import harness
from harness.cli import options, scoring_options
from harness.errors import HarnessError

if TYPE_CHECKING:
    from harness.data.dataset import Dataset

app = typer.Typer(
    help="Describe, check and synthesise data sets.", no_args_is_help=True, rich_markup_mode=None
)

SitePattern = Annotated[
    str | None,
    typer.Option(metavar="REGEX", help="Finds the site or source in a file's path; see the docs."),
]


@app.command()
def init(
    directory: Annotated[Path, typer.Argument(metavar="DIR", help="Recordings with their labels.")],
    out: Annotated[
        Path | None,
        typer.Option(metavar="YAML", help="The file to write. [default: DIR/dataset.yaml]"),
    ] = None,
    site_pattern: SitePattern = None,
    label_column: Annotated[
        str | None, typer.Option(metavar="NAME", help="The column or tier with the class names.")
    ] = None,
    exclude: Annotated[
        list[str] | None,
        typer.Option(metavar="FILE", help="An audio or label file to leave out. Repeatable."),
    ] = None,
    ignore_columns: scoring_options.IgnoreColumns = None,
    class_directories: Annotated[
        bool, typer.Option("--class-directories", help="Each subdirectory holds one class.")
    ] = False,
    unlabeled: Annotated[
        bool, typer.Option("--unlabeled", help="The audio has no labels.")
    ] = False,
) -> None:
    """Write the data set file of a directory of recordings."""
    out, roles = harness.init_dataset(**options.get_arguments(locals()))
    print(f"{out.read_text('utf-8')}\n{roles}")
    print(f"Written to {out}. Read it through, then run: harness data check {out}")


@app.command()
def check(
    data: Annotated[Path, typer.Argument(metavar="DIR_OR_YAML")],
    store: options.Store = None,
    as_json: Annotated[
        bool, typer.Option("--json", help="Print every recording's split and labels as JSON.")
    ] = False,
) -> None:
    """Count hours and events, and list every problem."""
    from harness.data.summary import describe_dataset, format_dataset_summary

    result = harness.check_dataset(data, store=store)
    dataset, notes = result.dataset, result.notes
    if dataset and as_json:
        print(json.dumps(describe_dataset(dataset, notes)))
        return
    if dataset:
        print(format_dataset_summary(dataset), end="\n\n")
        _print_choices(dataset)
    for note in notes:
        print(f"Note: {note}", file=sys.stderr if as_json else sys.stdout)
    if result.errors:
        raise HarnessError("\n".join(result.errors))
    print("The data can be used.")


def _print_choices(dataset: "Dataset") -> None:
    from harness.experiment.auto_configuration import format_choices, get_choices

    lines = [f"  {line}" for line in format_choices(get_choices("best", dataset))]
    print("The recipe `best` would choose:", *lines, sep="\n", end="\n\n")


@app.command()
def synth(
    bank: Annotated[Path, typer.Argument(metavar="BANK", help="A directory for each class.")],
    out: Annotated[Path, typer.Argument(metavar="OUT", help="A new directory for the data set.")],
    clips: Annotated[
        int, typer.Option(metavar="N", min=1, help="The number of training clips.")
    ] = 800,
    backgrounds: Annotated[
        Path | None, typer.Option(metavar="DIR", help="Audio without the classes. Default: noise.")
    ] = None,
    seconds: Annotated[
        tuple[float, float], typer.Option(metavar="MIN MAX", help="Clip length.")
    ] = (10, 10),
    events: Annotated[tuple[int, int], typer.Option(metavar="MIN MAX", help="Per clip.")] = (1, 4),
    snr_db: Annotated[tuple[float, float], typer.Option(metavar="MIN MAX")] = (3, 25),
    longest_event: Annotated[float, typer.Option(metavar="SECONDS", min=0.01)] = 5,
    empty_share: Annotated[float, typer.Option(metavar="SHARE", min=0, max=1)] = 0.05,
    sample_rate: Annotated[
        int, typer.Option("--rate", metavar="HZ", min=1000, max=768_000)
    ] = 16000,
    site_pattern: SitePattern = None,
    seed: Annotated[int, typer.Option(metavar="N", min=0)] = 0,
) -> None:
    """Mix a soundbank into strongly labelled clips."""
    for note in harness.synthesize_dataset(**options.get_arguments(locals())):
        print(f"Note: {note}")
    print(f"Train on it with: harness run best --data {out}")
