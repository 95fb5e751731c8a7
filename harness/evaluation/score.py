"""`harness.score`: score an output, a run or a saved model against labels."""

import logging
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from harness import scoring
from harness.decoding import decode_scores
from harness.errors import HarnessError
from harness.evaluation.inputs import TruthFiles, align_system
from harness.evaluation.options import (
    check_metrics_applied,
    create_metrics,
    parse_plugin,
    reject_options,
)
from harness.evaluation.results import count_system, list_warnings, save_plots, save_verdicts
from harness.inference.operating_points import Threshold
from harness.registry import PluginSource
from harness.scoring import Output, Score
from harness.scoring.analysis.counts import CountSummary
from harness.scoring.analysis.verdicts import select_criterion
from harness.scoring.files.run_directory import parse_run_reference
from harness.scoring.seen_spans import mask_seen_audio
from harness.scoring.statistics.comparison import System
from harness.storage.files import AnyPath

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class SystemScores:
    """The result of `score` for one system."""

    name: str
    """The name of a run's row, or "" for files and models."""
    scores: Mapping[str, Score]
    counts: Mapping[str, CountSummary]
    unlabelled_classes: Sequence[str]
    """The classes without labelled events, which are in no macro average."""


@dataclass(frozen=True)
class _Source:
    """The systems to score, by name, and what their Raven tables need."""

    systems: Mapping[str, System]
    clip_origins: Mapping[str, tuple[str, float]] = field(default_factory=dict)
    max_frequency: float = 8000


def score(
    source: AnyPath | None = None,
    *,
    truth: AnyPath | None = None,
    durations: AnyPath | None = None,
    events: AnyPath | None = None,
    operating_points: AnyPath | None = None,
    scores: AnyPath | None = None,
    data: AnyPath | None = None,
    audio: AnyPath | None = None,
    split: str | None = None,
    threshold: Threshold | None = None,
    decoder: str | None = None,
    fit: tuple[AnyPath, AnyPath] | None = None,
    metrics: Sequence[str] | None = None,
    classes: Sequence[str] | None = None,
    label_column: str | None = None,
    ignore_columns: Sequence[str] = (),
    include_seen: bool = False,
    keep_overlaps: bool = False,
    counts: bool = False,
    intervals: bool = False,
    resamples: int = 1000,
    group_by: str | None = None,
    seed: int = 0,
    plot: AnyPath | None = None,
    errors: AnyPath | None = None,
    overwrite: bool = False,
    device: str = "auto",
    plugins: Sequence[PluginSource] = (),
) -> list[SystemScores]:
    """Score a run, `RUN:ROW`, a saved model, or without `source` files. Return one result per row.

    The keyword arguments are the options of `harness score`. `metrics` has the values of
    `--metric`, and `threshold` is a number or `{class: number}`.
    """
    run, row = (source and parse_run_reference(str(source), split)) or (None, None)
    metric_plugins = create_metrics(metrics, run, plugins)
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
        truth_files = TruthFiles(truth, durations, group_by, classes, label_column, ignore_columns)
    if run:
        reject_options("with a run; name one of its models", data=data, include_seen=include_seen)
        for caveat in run.caveats:
            logger.warning(caveat)
        systems = {name: run.load_system(name) for name in ([row] if row else run.rows)}
        loaded = _Source(systems, run.clip_origins)
    elif source:
        loaded = _run_model(source, data, split, audio, truth_files, include_seen, device, plugins)
    else:
        reject_options(
            "without a MODEL", data=data, audio=audio, split=split, include_seen=include_seen
        )
        if threshold not in (None, {}) and not scores:
            raise HarnessError("--threshold acts on --scores, a run or a model.")
        loaded = _read_files(truth_files, events, operating_points, scores, decoder, fit, plugins)
    if len(loaded.systems) > 1:
        reject_options("with several rows; choose one as RUN:ROW", errors=errors)

    resamples = resamples if intervals or group_by else 0
    results, warnings, outputs = [], [], {}
    for name, system in loaded.systems.items():
        system = align_system(system, keep_overlaps, threshold)
        labels, output = system[0]  # plots and verdicts are of the first seed or fold
        outputs[name] = output
        values = scoring.evaluate_system(system, metric_plugins, resamples=resamples, seed=seed)
        check_metrics_applied(metrics, values)
        summaries = count_system(system, metric_plugins) if counts else {}
        results.append(SystemScores(name, values, summaries, labels.list_unlabelled_classes()))
        warnings += list_warnings(labels, output)

    lacks_durations = labels.has_times and not labels.durations
    if not metric_plugins and lacks_durations and output.has_operating_points:
        warnings.append("PSDS needs --durations.")
    for warning in dict.fromkeys(warnings):
        logger.warning(warning)
    criterion = select_criterion(labels, output, metric_plugins or {})
    if errors:
        save_verdicts(
            Path(errors),
            labels,
            output,
            criterion,
            loaded.max_frequency,
            loaded.clip_origins,
            overwrite,
        )
    if plot:
        save_plots(Path(plot), labels, outputs, criterion, {r.name: r.scores for r in results})
    return results


def _read_files(
    truth_files: TruthFiles | None,
    events: AnyPath | None,
    operating_points: AnyPath | None,
    scores: AnyPath | None,
    decoder: str | None,
    fit: tuple[AnyPath, AnyPath] | None,
    plugins: Sequence[PluginSource],
) -> _Source:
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
    output = Output(
        scored.scores if scored else None,
        scored.thresholds if scored else (),
        reader.read_events(events) if events else None,
        scoring.read_operating_points(operating_points) if operating_points else None,
    )
    return _Source({"": [(reader.truth, output)]})


def _decode_output(
    output: Output, text: str, fit: tuple[AnyPath, AnyPath] | None, plugins: Sequence[PluginSource]
) -> Output:
    assert output.scores is not None
    decoder = parse_plugin("decoders", text, "--decoder", plugins)
    held_out = fit and (TruthFiles(fit[0]).read().truth, scoring.read_scores(fit[1]))
    if held_out and held_out[1].frames.tobytes() == output.scores.frames.tobytes():
        logger.warning(
            "The decoder is fitted on the clips that it is scored on, which inflates scores."
        )
    return decode_scores(decoder, output.scores, held_out)


def _run_model(
    model: AnyPath,
    data: AnyPath | None,
    split_name: str | None,
    audio_path: AnyPath | None,
    truth_files: TruthFiles | None,
    include_seen: bool,
    device: str,
    plugins: Sequence[PluginSource],
) -> _Source:
    from harness.audio import inspect_audio
    from harness.evaluation import models
    from harness.inference.loading import load_model
    from harness.report.verdict_tables import get_clip_origins

    if not (data or (audio_path and truth_files)):
        raise HarnessError(
            f"{model} is not a run's directory. To score it as a model, give its labelled audio: "
            "--data, or --audio and --truth."
        )
    detector = load_model(model, device, plugins)
    clip_origins = {}
    if data:
        split = models.load_split(Path(data), split_name)
        truth, clip_origins = split.get_ground_truth(detector.classes), get_clip_origins(split)
        audio = {recording.name: recording.audio for recording in split}
        origins = {r.name: (r.content_hash, *r.span) for r in split}
    else:
        assert audio_path and truth_files
        reject_options("with --audio", split=split_name)
        truth, audio = models.load_labelled_audio(Path(audio_path), truth_files)
        infos = {clip: inspect_audio(audio[clip].path) for clip in audio if detector.seen_audio}
        origins = {clip: (info.content_hash, 0, info.duration) for clip, info in infos.items()}
    if split_name == "select" and all(key in detector.seen_audio for key, _, _ in origins.values()):
        logger.warning("The model was selected on this split, so these scores are too high.")
    elif not include_seen:
        truth = mask_seen_audio(truth, origins, detector.seen_audio)
    output = models.predict_clips(detector, audio)
    return _Source({"": [(truth, output)]}, clip_origins, detector.grid.sample_rate / 2)
