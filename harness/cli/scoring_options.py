"""Options that `score` and `compare` share, and the plugins that they name."""

import sys
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from harness.errors import HarnessError

if TYPE_CHECKING:
    from harness.scoring import Metric
    from harness.scoring.files.run_directory import RunDirectory

PLUGIN_METAVAR = "NAME[:KEY=VALUE,...]"

TruthPath = Annotated[
    Path | None,
    typer.Option(metavar="PATH", help="Strong or weak labels: a file or directory, in any format."),
]
LabelColumn = Annotated[
    str | None, typer.Option(metavar="NAME", help="The column of --truth that has the classes.")
]
Durations = Annotated[
    Path | None, typer.Option(metavar="TSV", help="Each clip's duration. PSDS needs it.")
]
Metrics = Annotated[
    list[str] | None,
    typer.Option(
        metavar=PLUGIN_METAVAR,
        help="A metric plugin and its options, in place of the standard metrics. Repeatable.",
    ),
]
GroupBy = Annotated[
    str | None,
    typer.Option(
        metavar="COLUMN",
        help="Resample whole sites or recordings, named in this column of --truth or --durations.",
    ),
]
Classes = Annotated[
    list[str] | None,
    typer.Option("--class", metavar="NAME", help="A class without labelled events. Repeatable."),
]
Split = Annotated[
    str | None, typer.Option(metavar="NAME", help="The test set to use. Default: the first.")
]
KeepOverlaps = Annotated[
    bool, typer.Option("--keep-overlaps", help="Do not merge overlapping labels of one class.")
]
PerClass = Annotated[bool, typer.Option("--per-class", help="Add each class's score.")]
ShowCounts = Annotated[
    bool, typer.Option("--counts", help="Add precision, recall and counts for each class.")
]
Resamples = Annotated[int, typer.Option(min=2, help="Bootstrap samples for each interval.")]
Seed = Annotated[int, typer.Option(min=0, help="The seed of the resampling.")]


def print_note(message: str) -> None:
    from harness.report.terminal import escape_text

    print(f"note: {escape_text(message)}", file=sys.stderr)


def reject_options(context: str, **options: object) -> None:
    """Raise `HarnessError` if any of `options`, named as their flags, was given."""
    flags = [f"--{name.replace('_', '-')}" for name, value in options.items() if value]
    if flags:
        raise HarnessError(f"{', '.join(flags)} cannot be used {context}.")


def parse_plugin(kind: str, text: str, flag: str, plugin_files: Sequence[Path] | None) -> Any:
    """Create the plugin of `kind` that the `NAME[:KEY=VALUE,...]` value of `flag` describes."""
    name, _, option_text = text.partition(":")
    pairs = [option.partition("=") for option in option_text.split(",") if option.strip()]
    options = {key.strip(): value.strip() for key, _, value in pairs}
    if not all(options.values()) or len(options) < len(pairs):
        raise HarnessError(f"{flag} {text}: give each option once, as in NAME:a=0.5,b=2.")
    return _create_plugin(kind, name.strip(), options, f"{flag} {text}", plugin_files)


def create_metrics(
    texts: Sequence[str] | None, run: "RunDirectory | None", plugin_files: Sequence[Path] | None
) -> "dict[str, Metric] | None":
    """Return the metrics of `--metric`, or else those of `run`, or None for the standard ones."""
    if texts:
        return {text: parse_plugin("metrics", text, "--metric", plugin_files) for text in texts}
    if run is None:
        return None
    return {
        key: _create_plugin("metrics", name, options, f"{run.path}, metric {key}", plugin_files)
        for key, (name, options) in run.metrics.items()
    }


def check_metrics_applied(requested: Sequence[str] | None, scores: Mapping[str, object]) -> None:
    """Raise `HarnessError` if `scores` is empty or lacks one of the `requested` metrics."""
    skipped = [name for name in requested or () if name not in scores]
    if skipped or not scores:
        raise HarnessError(
            f"These inputs do not allow {', '.join(skipped) or 'any metric'}. F1 needs events or "
            "scores; PSDS needs --durations, and operating points or scores; exact PSDS and mAP "
            "need scores. Weak labels allow only the tagging metrics."
        )


def _create_plugin(
    kind: str,
    name: str,
    options: Mapping[str, Any],
    origin: str,
    plugin_files: Sequence[Path] | None,
) -> Any:
    from harness.registry import Registry

    try:
        return Registry.discover(plugin_files or ()).create(kind, name, options)
    except HarnessError as error:
        raise HarnessError(f"{origin}: {error}") from None
