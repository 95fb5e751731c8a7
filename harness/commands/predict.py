"""`harness.predict`: detect events in files, directories or a stream, and write the outputs."""

import logging
import os
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Any, TextIO

from harness.audio import AudioError
from harness.errors import HarnessError
from harness.inference.loading import load_model
from harness.inference.operating_points import Threshold
from harness.inference.outputs.files import PredictionOutputs
from harness.inference.outputs.writers import (
    ANNOTATION_SUFFIXES,
    choose_format,
    write_detection_stream,
)
from harness.inference.predict_files import ResumeLog, detect_files, name_files
from harness.inference.wav_stream import open_wav_stream
from harness.registry import PluginSource
from harness.storage.files import AnyPath
from harness.storage.hashing import hash_json
from harness.storage.provenance import OutputGuard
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
    overwrite: bool = False,
    device: str = "auto",
    plugins: Sequence[PluginSource] = (),
) -> dict[str, list[Event]]:
    """Return the events of the files and directories in `audio`, by file name.

    The keyword arguments are the options of `harness predict`. `out` may also be an open text file,
    and `threshold` is a number or `{class: number}`. If `audio` is "-", the events of the WAV
    stream on standard input are written to that file or to standard output, and not returned.
    """
    paths = [Path(audio)] if isinstance(audio, str | os.PathLike) else list(map(Path, audio))
    out_path, out_stream = (Path(out), None) if isinstance(out, str | os.PathLike) else (None, out)
    output_format = choose_format(output_format, out_path)
    is_stream = Path("-") in paths
    if is_stream and (len(paths) > 1 or out_path or scores or plot):
        raise HarnessError(
            "A stream (-) cannot be combined with other audio, --out, --scores or --plot. "
            "Redirect standard output to save its events."
        )
    if is_stream and sys.stdin.isatty():
        raise HarnessError("`-` reads a WAV stream from standard input, which is a terminal.")
    needs_unique_stems = bool(scores or plot) or output_format in ANNOTATION_SUFFIXES
    files = {} if is_stream else name_files(paths, needs_unique_stems)
    detector = load_model(model, device, plugins)
    if detector.metadata.get("demo_data"):
        logger.warning("This model was trained on demo data. It knows no real sounds.")
    point = detector.choose_operating_point(
        threshold=threshold, min_precision=min_precision, classes=classes or None
    )
    if point.unreachable_classes:
        logger.warning(point.format_warning())
    if is_stream:
        blocks, sample_rate = open_wav_stream(sys.stdin.buffer)
        detections = detector.stream(
            blocks,
            sample_rate,
            threshold=point.thresholds,
            classes=point.thresholds,
            channel=channel,
        )
        events = (Event(*detection) for detection in detections)
        write_detection_stream(out_stream or sys.stdout, events, output_format, detector)
        return {}
    outputs = PredictionOutputs(
        detector=detector,
        point=point,
        channel=channel,
        audio_arguments=paths,
        files=files,
        output_format=output_format,
        out=out_path,
        scores_directory=Path(scores) if scores else None,
        plot_directory=Path(plot) if plot else None,
        plot_writer=_plot_recording,
        guard=OutputGuard(overwrite),
    )
    return _predict_files(outputs, out_stream)


def _plot_recording(*arguments: Any) -> None:
    """Call `plot_recording`, importing Matplotlib only when a plot is requested."""
    from harness.report.spectrograms import plot_recording

    plot_recording(*arguments)


def _predict_files(outputs: PredictionOutputs, stream: TextIO | None) -> dict[str, list[Event]]:
    outputs.check_paths()
    outputs.write_thresholds()
    directories = [str(outputs.scores_directory), str(outputs.plot_directory)]
    resume_path = outputs.out and Path(f"{outputs.out.absolute()}.unfinished")
    resume_log = ResumeLog(resume_path, hash_json([outputs.settings_key, directories]))
    results = detect_files(outputs, resume_log, logger.warning)
    if sys.stderr.isatty():
        from rich.progress import track

        from harness.formatting import create_console

        results = iter(
            track(results, "", len(outputs.files), console=create_console(), transient=True)
        )
    results_by_name = dict(results)
    detections_by_name, messages = {}, []
    for name in outputs.files:
        result = results_by_name[name]
        if isinstance(result, AudioError):
            messages.append(str(result))
        else:
            detections_by_name[name] = result
    outputs.write_events(detections_by_name, stream)
    resume_log.remove()
    if messages:
        counts = f"{len(messages)} of {len(outputs.files)}"
        summary = f"{counts} files could not be read, and have no results:"
        raise HarnessError("\n".join([summary, *messages]))
    return detections_by_name
