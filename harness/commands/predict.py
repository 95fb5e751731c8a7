"""`harness.predict` and `harness.list_classes`."""

import logging
import math
import os
import sys
from collections.abc import Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import TextIO

from harness.audio.paths import list_paths, name_recordings
from harness.errors import HarnessError
from harness.inference.base import BaseDetector
from harness.inference.loading import is_onnx_file, load_model
from harness.inference.operating_points import Threshold
from harness.inference.wav_stream import open_wav_stream
from harness.registry import PluginSource
from harness.storage.files import AnyPath
from harness.storage.provenance import OutputGuard
from harness.survey.accumulation import update_output
from harness.survey.context import ContextOptions
from harness.survey.destinations import create_destination
from harness.survey.journal import Journal
from harness.survey.processing import (
    ExtraOutput,
    PredictionSettings,
    RecordingProcessor,
    get_file_size,
)
from harness.survey.progress import AudioProgress
from harness.survey.writers import EventWriter, choose_format
from harness.tables import Event

logger = logging.getLogger(__name__)


def predict(
    model: AnyPath,
    audio: AnyPath | Sequence[AnyPath],
    *,
    out: AnyPath | TextIO | None = None,
    scores: AnyPath | None = None,
    output_format: str | None = None,
    plot: AnyPath | None = None,
    threshold: Threshold | None = None,
    min_precision: float | None = None,
    classes: Sequence[str] | None = None,
    channel: int | None = None,
    measure: bool = False,
    calibration: float | None = None,
    site_pattern: str | None = None,
    time_pattern: str | None = None,
    timezone: str | None = None,
    recorder_timezone: str | None = None,
    overwrite: bool = False,
    jobs: int | None = None,
    device: str = "auto",
    slurm: Mapping[str, str] | None = None,
    plugins: Sequence[PluginSource] = (),
) -> dict[str, list[Event]]:
    """Return the events of the files and directories in `audio`, by file name.

    The keyword arguments are the options of `harness predict`. `out` may also be an open text file,
    and `threshold` is a number or `{class: number}`. If `audio` is "-", the events of the WAV
    stream on standard input are written to that file or to standard output, and not returned.
    """
    paths = list_paths(audio)
    out_path, out_stream = (Path(out), None) if isinstance(out, str | os.PathLike) else (None, out)
    format_name, label_format = choose_format(output_format, out_path, plugins)
    context_options = ContextOptions(site_pattern, time_pattern, timezone, recorder_timezone)
    measure = measure or calibration is not None
    if not math.isfinite(calibration or 0) or (jobs is not None and jobs < 1):
        raise HarnessError("`calibration` must be a finite number, and `jobs` at least 1.")
    if measure and format_name == "desed":
        raise HarnessError("--format desed has four columns, and none for --measure.")
    if slurm is not None and out_path is None:
        raise HarnessError("--slurm needs --out, on a file system that every node can write to.")
    is_stream = Path("-") in paths
    has_file_options = out_path or scores or plot or measure or context_options != ContextOptions()
    if is_stream and (len(paths) > 1 or has_file_options):
        raise HarnessError(
            "A stream (-) cannot be combined with other audio, --out, --scores, --plot, --measure, "
            "or the options of sites and times. Redirect standard output to save its events."
        )
    if is_stream and sys.stdin.isatty():
        raise HarnessError("`-` reads a WAV stream from standard input, which is a terminal.")
    files = {} if is_stream else name_recordings(paths)
    uses_jobs = slurm is not None or (
        len(files) > 1 and (jobs or _count_devices(model, device)) > 1
    )
    detector = load_model(model, "cpu" if uses_jobs else device, plugins)
    if detector.metadata.get("demo_data"):
        logger.warning("This model was trained on demo data. It knows no real sounds.")
    point = detector.choose_operating_point(
        threshold=threshold, min_precision=min_precision, classes=classes or None
    )
    for summary in point.summaries:
        logger.warning(summary)
    if point.unreachable_classes:
        logger.warning(point.format_warning())
    writer = EventWriter(
        format_name=format_name,
        label_format=label_format,
        model_metadata=detector.metadata,
        channel=channel,
        measure=measure,
        calibration=calibration or 0.0,
        context_options=context_options,
    )
    if is_stream:
        blocks, sample_rate = open_wav_stream(sys.stdin.buffer)
        detections = detector.stream(
            blocks,
            sample_rate,
            threshold=point.thresholds,
            classes=point.thresholds,
            channel=channel,
        )
        writer.write_live(out_stream or sys.stdout, (Event(*fields) for fields in detections))
        return {}
    settings = PredictionSettings(
        model_hash=detector.content_hash,
        point=point,
        channel=channel,
        measure=measure,
        scores=ExtraOutput(Path(scores).resolve(), ".tsv") if scores else None,
        plots=ExtraOutput(Path(plot).resolve(), ".png") if plot else None,
        overwrite=overwrite,
    )
    process = partial(_process_here, detector, settings)
    if uses_jobs:
        from harness.survey.jobs import JobOptions, process_in_jobs  # imports torch

        job_options = JobOptions(str(model), tuple(plugins), device, jobs, slurm)
        process = partial(process_in_jobs, job_options, settings)
    destination = create_destination(out_path or out_stream, writer, OutputGuard(overwrite))
    entries = update_output(files, settings, destination, process)
    return {entry.name: entry.list_events(channel, measure) for entry in entries}


def list_classes(model: AnyPath, *, plugins: Sequence[PluginSource] = ()) -> list[str]:
    """Return the classes that `model` detects, in the order of its scores."""
    return list(load_model(model, "cpu", plugins).classes)


def _count_devices(model: AnyPath, device: str) -> int:
    if is_onnx_file(Path(model)):
        return 1
    from harness.runtime import list_devices

    return len(list_devices(device))


def _process_here(
    detector: BaseDetector,
    settings: PredictionSettings,
    files: Mapping[str, Path],
    journal: Journal,
) -> list[str]:
    progress = AudioProgress({"all": sum(map(get_file_size, files.values()))})
    with progress.bar:
        report_progress = partial(progress.update_job, "all")
        RecordingProcessor(detector, settings, files, journal.get_log_path(), report_progress).run()
    return []
