"""Check the options of `score` and `compare`, and create the plugins that they name."""

from collections.abc import Mapping, Sequence
from typing import Any

from harness.errors import HarnessError
from harness.registry import PluginSource, Registry
from harness.scoring import Metric
from harness.scoring.files.run_directory import RunDirectory


def reject_options(context: str, **options: object) -> None:
    """Raise `HarnessError` if any of `options`, named as their flags, was given."""
    flags = [f"--{name.replace('_', '-')}" for name, value in options.items() if value]
    if flags:
        raise HarnessError(f"{', '.join(flags)} cannot be used {context}.")


def parse_plugin(kind: str, text: str, flag: str, plugins: Sequence[PluginSource]) -> Any:
    """Create the plugin of `kind` that the `NAME[:KEY=VALUE,...]` value of `flag` describes."""
    name, _, option_text = text.partition(":")
    pairs = [option.partition("=") for option in option_text.split(",") if option.strip()]
    options = {key.strip(): value.strip() for key, _, value in pairs}
    if not all(options.values()) or len(options) < len(pairs):
        raise HarnessError(f"{flag} {text}: give each option once, as in NAME:a=0.5,b=2.")
    return _create_plugin(kind, name.strip(), options, f"{flag} {text}", plugins)


def create_metrics(
    texts: Sequence[str] | None, run: RunDirectory | None, plugins: Sequence[PluginSource]
) -> dict[str, Metric] | None:
    """Return the metrics of `--metric`, or else those of `run`, or None for the standard ones."""
    if texts:
        return {text: parse_plugin("metrics", text, "--metric", plugins) for text in texts}
    if run is None:
        return None
    return {
        key: _create_plugin("metrics", name, options, f"{run.path}, metric {key}", plugins)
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
    plugins: Sequence[PluginSource],
) -> Any:
    try:
        return Registry.discover(plugins).create(kind, name, options)
    except HarnessError as error:
        raise HarnessError(f"{origin}: {error}") from None
