"""Options that several commands share."""

import re
from pathlib import Path
from typing import Annotated, Any

import typer

from harness.errors import HarnessError

Recipe = Annotated[str, typer.Argument(metavar="RECIPE", help="A YAML file, or a shipped recipe.")]
Data = Annotated[
    Path | None,
    typer.Option(metavar="DIR_OR_YAML", help="A data directory or file. Default: demo data."),
]
Scale = Annotated[str | None, typer.Option(metavar="demo|small|paper", help="The size of the run.")]
Out = Annotated[
    Path | None, typer.Option(metavar="DIR", help="Output directory. Default: in runs/.")
]
Store = Annotated[
    Path | None,
    typer.Option(metavar="DIR", help="Job cache. Default: HARNESS_STORE, or the user's cache."),
]
Changes = Annotated[
    list[str] | None, typer.Option("--set", metavar="KEY=VALUE", help="Change a recipe's value.")
]
Seeds = Annotated[int | None, typer.Option(metavar="N", help="Repeat everything with N seeds.")]
MaxSteps = Annotated[
    int | None, typer.Option(metavar="N", help="Limit each training run to N steps.")
]
Start = Annotated[
    Path | None,
    typer.Option(metavar="MODEL", help="Fine-tune this saved model or pretrained detector."),
]
Jobs = Annotated[
    int | None, typer.Option(metavar="N", min=1, help="Concurrent jobs. Default: one per GPU.")
]
Device = Annotated[str, typer.Option(metavar="D", help="auto, cpu, mps, cuda or cuda:N.")]
Slurm = Annotated[
    list[str] | None,
    typer.Option(
        metavar="KEY=VALUE,...", help="Run on Slurm, with these sbatch options, or `default`."
    ),
]
Model = Annotated[Path, typer.Argument(metavar="MODEL", help="A saved model's directory.")]
Plugins = Annotated[
    list[Path] | None, typer.Option("--plugins", metavar="FILE", help="A local file of plugins.")
]
Overwrite = Annotated[
    bool,
    typer.Option("--overwrite", help="Replace files that an equivalent command did not write."),
]
Thresholds = Annotated[
    list[str] | None,
    typer.Option(metavar="[CLASS=]T", help="The threshold of all classes, or of one. Repeatable."),
]
AudioList = Annotated[
    list[Path], typer.Option(metavar="AUDIO...", help="The recordings: files and directories.")
]
Classes = Annotated[
    list[str] | None, typer.Option("--class", metavar="NAME", help="Only this class. Repeatable.")
]
SitePattern = Annotated[
    str | None,
    typer.Option(metavar="REGEX", help="Finds the site in a path. Default: the first directory."),
]
TimePattern = Annotated[
    str | None,
    typer.Option(metavar="FORMAT", help="The start time in a filename, such as %d%m%Y-%H%M."),
]
Timezone = Annotated[
    str | None,
    typer.Option(metavar="ZONE", help="Convert clock times to this zone, such as Europe/Berlin."),
]
RecorderTimezone = Annotated[
    str | None,
    typer.Option(metavar="ZONE", help="The zone of start times that state none, such as UTC-5."),
]
Json = Annotated[bool, typer.Option("--json", help="Print JSON.")]


def parse_changes(changes: list[str] | None) -> dict[str, Any]:
    from harness.storage.yaml_files import parse_yaml

    parsed: dict[str, Any] = {}
    for change in changes or ():
        key, equals, value = change.partition("=")
        if not equals or not key:
            raise HarnessError(f"--set takes KEY=VALUE, not '{change}'.")
        parsed.pop(key.strip(), None)  # overrides apply in command-line order
        parsed[key.strip()] = parse_yaml(value, f"--set {key}")
    return parsed


def get_arguments(parameters: dict[str, Any]) -> dict[str, Any]:
    """Convert a command's `locals()` to the keyword arguments of its public function."""
    arguments = {
        name: value
        for name, value in parameters.items()
        if value is not None and name not in ("as_json", "per_class")  # these only affect printing
    }
    if "threshold" in arguments:
        arguments["threshold"] = _parse_thresholds(arguments["threshold"])
    if "slurm" in arguments:
        arguments["slurm"] = parse_slurm(arguments["slurm"])
    return arguments


def _parse_thresholds(texts: list[str]) -> dict[str, float]:
    """Return the values of `--threshold` by class name, or by "" for all classes."""
    thresholds = {}
    for text in texts:
        name, _, number = text.rpartition("=")
        try:
            thresholds[name] = float(number)
        except ValueError:
            raise HarnessError(
                f"--threshold takes a number or CLASS=NUMBER; '{number}' is not a number."
            ) from None
    return thresholds


def parse_slurm(texts: list[str] | None) -> dict[str, str] | None:
    """A comma starts a new option only before `name=`, so `partition=a,b` stays whole."""
    if not texts:
        return None
    pairs = (
        pair for text in texts for pair in re.split(r",(?=[\w-]+=)", text) if pair != "default"
    )
    return {key.lstrip("-"): value for key, _, value in (pair.partition("=") for pair in pairs)}
