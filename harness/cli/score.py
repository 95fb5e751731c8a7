"""`harness score`: score an output, a run or a saved model against labels."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from harness.cli import options, scoring_options
from harness.cli.scoring_options import print_note, reject_options
from harness.errors import HarnessError

if TYPE_CHECKING:
    from harness.cli.scoring_inputs import TruthFiles
    from harness.scoring import Output, Score
    from harness.scoring.analysis.counts import CountSummary
    from harness.scoring.statistics.comparison import System


@dataclass(frozen=True)
class _Source:
    """The systems to score, by name, and what their Raven tables need."""

    systems: Mapping[str, "System"]
    clip_origins: Mapping[str, tuple[str, float]] = field(default_factory=dict)
    max_frequency: float = 8000


def score(
    source: Annotated[
        str | None,
        typer.Argument(
            metavar="[RUN[:ROW] | MODEL]",
            help="A run's directory, one of its rows, or a saved model. Omit it to score files.",
            show_default=False,
        ),
    ] = None,
    truth: scoring_options.TruthPath = None,
    durations: scoring_options.Durations = None,
    events: Annotated[
        Path | None, typer.Option(metavar="PATH", help="Detections: a file or a directory.")
    ] = None,
    operating_points: Annotated[
        Path | None, typer.Option(metavar="DIR", help="One table of events for each threshold.")
    ] = None,
    scores: Annotated[
        Path | None, typer.Option(metavar="DIR", help="One table of frame scores for each clip.")
    ] = None,
    data: Annotated[
        Path | None, typer.Option(metavar="DIR_OR_YAML", help="The data set to score MODEL on.")
    ] = None,
    audio: Annotated[
        Path | None, typer.Option(metavar="PATH", help="The audio of --truth, to score MODEL on.")
    ] = None,
    split: scoring_options.Split = None,
    threshold: Annotated[
        list[str] | None,
        typer.Option(
            metavar="[CLASS=]NUMBER",
            help="For all classes or one. Repeatable. Default: the model's, or else 0.5.",
        ),
    ] = None,
    decoder: Annotated[
        str | None,
        typer.Option(metavar=scoring_options.PLUGIN_METAVAR, help="A decoder to process --scores."),
    ] = None,
    fit: Annotated[
        tuple[Path, Path] | None,
        typer.Option(
            metavar="PATH DIR", help="Other clips' labels and scores to fit --decoder on."
        ),
    ] = None,
    metric: scoring_options.Metrics = None,
    classes: scoring_options.Classes = None,
    label_column: scoring_options.LabelColumn = None,
    keep_overlaps: scoring_options.KeepOverlaps = False,
    per_class: scoring_options.PerClass = False,
    counts: scoring_options.ShowCounts = False,
    intervals: Annotated[
        bool, typer.Option("--intervals", help="Add 95% bootstrap intervals.")
    ] = False,
    resamples: scoring_options.Resamples = 1000,
    group_by: scoring_options.GroupBy = None,
    seed: scoring_options.Seed = 0,
    plot: Annotated[
        Path | None, typer.Option(metavar="DIR", help="Save plots of the curves and the errors.")
    ] = None,
    errors: Annotated[
        Path | None,
        typer.Option(metavar="DIR", help="Save each detection and miss with a verdict."),
    ] = None,
    overwrite: options.Overwrite = False,
    device: options.Device = "auto",
    plugins: options.Plugins = None,
    as_json: options.Json = False,
) -> None:
    """Score detections, frame scores, a run or a saved model against labels."""
    from harness import scoring
    from harness.cli import scoring_inputs, scoring_results
    from harness.scoring.analysis.verdicts import select_criterion
    from harness.scoring.files.run_directory import parse_run_reference

    run, row = (source and parse_run_reference(source, split)) or (None, None)
    metrics = scoring_options.create_metrics(metric, run, plugins)
    if source:
        output_options = {"events": events, "operating_points": operating_points, "scores": scores}
        reject_options("with a run or a model", **output_options, decoder=decoder, fit=fit)
    if run or (source and data):
        label_options = {"truth": truth, "durations": durations, "label_column": label_column}
        context = "with a run or --data, which have their own labels"
        reject_options(
            context, **label_options, group_by=group_by, audio=audio, **{"class": classes}
        )
    truth_files = None
    if truth:
        truth_files = scoring_inputs.TruthFiles(truth, durations, group_by, classes, label_column)
    if run:
        reject_options("with a run; name one of its models", data=data)
        for caveat in run.caveats:
            print_note(caveat)
        systems = {name: run.load_system(name) for name in ([row] if row else run.rows)}
        loaded = _Source(systems, run.clip_origins)
    elif source:
        loaded = _run_model(source, data, split, audio, truth_files, device, plugins)
    else:
        reject_options("without a MODEL", data=data, audio=audio, split=split)
        if threshold and not scores:
            raise HarnessError("--threshold acts on --scores, a run or a model.")
        loaded = _read_files(truth_files, events, operating_points, scores, decoder, fit, plugins)
    if len(loaded.systems) > 1:
        reject_options("with several rows; choose one as RUN:ROW", plot=plot, errors=errors)

    resamples = resamples if intervals or group_by else 0
    tables, json_rows, warnings = [], {}, []
    for name, system in loaded.systems.items():
        system = [
            scoring.align_output(labels, scoring_inputs.apply_thresholds(output, threshold))
            for labels, output in scoring_inputs.apply_overlap_option(system, keep_overlaps)
        ]
        results = scoring.evaluate_system(system, metrics, resamples=resamples, seed=seed)
        scoring_options.check_metrics_applied(metric, results)
        summaries = scoring_results.count_system(system, metrics) if counts else {}
        json_rows[name] = _serialize_scores(results, per_class, summaries)
        tables += _format_scores(name, results, per_class, summaries)
        warnings += scoring_results.list_warnings(*system[0])

    # Plots and verdicts are of the only system's first seed or fold.
    labels, output = system[0]
    if not metrics and labels.has_times and not labels.durations and output.has_operating_points:
        warnings.append("PSDS needs --durations.")
    for warning in dict.fromkeys(warnings):
        print_note(warning)
    criterion = select_criterion(labels, output, metrics or {})
    if errors:
        scoring_results.save_verdicts(
            errors,
            labels,
            output,
            criterion,
            max_frequency=loaded.max_frequency,
            clip_origins=loaded.clip_origins,
            overwrite=overwrite,
        )
    if plot:
        scoring_results.save_plots(plot, labels, output, criterion)
    if as_json:
        all_rows = {"rows": [{"name": key, **values} for key, values in json_rows.items()]}
        tables = [json.dumps(all_rows if run and not row else json_rows[name], indent=2)]
    scoring_results.print_tables(tables, [labels], as_json=as_json)


def _read_files(
    truth_files: "TruthFiles | None",
    events: Path | None,
    operating_points: Path | None,
    scores: Path | None,
    decoder: str | None,
    fit: tuple[Path, Path] | None,
    plugins: Sequence[Path] | None,
) -> _Source:
    from harness import scoring

    if truth_files is None:
        raise HarnessError("Give --truth and an output, a run's directory, or a saved model.")
    if not (events or operating_points or scores):
        raise HarnessError("Give the system's output: --events, --operating-points or --scores.")
    if decoder and not scores:
        raise HarnessError("--decoder acts on --scores.")
    if fit and not decoder:
        raise HarnessError("--fit needs a --decoder.")
    reader = truth_files.read()
    scored = reader.read_scores(scores) if scores else None
    if scored and decoder:
        scored = _decode_output(scored, decoder, fit, plugins)
    output = scoring.Output(
        scored.scores if scored else None,
        scored.thresholds if scored else (),
        reader.read_events(events) if events else None,
        scoring.read_operating_points(operating_points) if operating_points else None,
    )
    return _Source({"": [(reader.truth, output)]})


def _decode_output(
    output: "Output", text: str, fit: tuple[Path, Path] | None, plugins: Sequence[Path] | None
) -> "Output":
    from harness.cli.scoring_inputs import TruthFiles
    from harness.decoding import decode_scores
    from harness.scoring import read_scores

    assert output.scores is not None
    decoder = scoring_options.parse_plugin("decoders", text, "--decoder", plugins)
    held_out = fit and (TruthFiles(fit[0]).read().truth, read_scores(fit[1]))
    if held_out and held_out[1].frames.tobytes() == output.scores.frames.tobytes():
        print_note(
            "The decoder is fitted on the clips that it is scored on, which inflates scores."
        )
    return decode_scores(decoder, output.scores, held_out)


def _run_model(
    model: str,
    data: Path | None,
    split_name: str | None,
    audio_path: Path | None,
    truth_files: "TruthFiles | None",
    device: str,
    plugins: Sequence[Path] | None,
) -> _Source:
    from harness.cli import scoring_models
    from harness.inference.loading import load_model
    from harness.report.verdict_tables import get_clip_origins

    if not (data or (audio_path and truth_files)):
        raise HarnessError(
            f"{model} is not a run's directory. To score it as a model, give its labelled audio: "
            "--data, or --audio and --truth."
        )
    detector = load_model(model, device, plugins or ())
    clip_origins = {}
    if data:
        split = scoring_models.load_split(data, split_name)
        truth, clip_origins = split.truth(detector.classes), get_clip_origins(split)
        audio = {recording.name: recording.audio for recording in split}
    else:
        assert audio_path and truth_files
        reject_options("with --audio", split=split_name)
        truth, audio = scoring_models.load_labelled_audio(audio_path, truth_files)
    output = scoring_models.predict_clips(detector, audio)
    return _Source({"": [(truth, output)]}, clip_origins, detector.grid.sample_rate / 2)


def _serialize_scores(
    scores: Mapping[str, "Score"], per_class: bool, summaries: Mapping[str, "CountSummary"]
) -> dict[str, Any]:
    sections = {
        "intervals": {key: score.interval for key, score in scores.items() if score.interval},
        "per_class": {key: score.per_class for key, score in scores.items() if per_class},
        "counts": summaries,
    }
    values: dict[str, Any] = {key: score.value for key, score in scores.items()}
    return values | {name: section for name, section in sections.items() if section}


def _format_scores(
    name: str,
    scores: Mapping[str, "Score"],
    per_class: bool,
    summaries: Mapping[str, "CountSummary"],
) -> list[str]:
    from harness.cli.scoring_results import format_counts, format_interval, format_per_class
    from harness.report.terminal import align_columns, escape_text

    rows = [(key, f"{s.value:.4f}", format_interval(s.interval)) for key, s in scores.items()]
    title = f"{escape_text(name)}\n" if name else ""
    tables = [title + align_columns(rows)]
    if per_class:
        tables.append(format_per_class({key: score.per_class for key, score in scores.items()}))
    return [*tables, *format_counts(summaries)]
