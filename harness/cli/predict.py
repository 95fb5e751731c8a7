import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from harness.cli import options
from harness.errors import HarnessError

if TYPE_CHECKING:
    from harness.inference.base import BaseDetector
    from harness.inference.operating_points import OperatingPoint
    from harness.inference.outputs.files import PredictionOutputs

_STANDARD_INPUT = Path("-")


def predict(
    model: Annotated[
        Path,
        typer.Argument(
            metavar="MODEL", help="A saved model's directory, an .onnx file, or `audioset`."
        ),
    ],
    audio: Annotated[
        list[Path],
        typer.Argument(
            metavar="AUDIO...", help="Files and directories, or - for a WAV stream on stdin."
        ),
    ],
    out: Annotated[
        Path | None,
        typer.Option(
            metavar="PATH", help="A file; for audacity and raven, a directory. Else stdout."
        ),
    ] = None,
    scores: Annotated[
        Path | None, typer.Option(metavar="DIR", help="Also write each file's frame scores.")
    ] = None,
    format_name: Annotated[
        str | None, typer.Option("--format", metavar="desed|audacity|raven|json")
    ] = None,
    plot: Annotated[
        Path | None, typer.Option(metavar="DIR", help="Also draw the events over spectrograms.")
    ] = None,
    thresholds: Annotated[
        list[str] | None,
        typer.Option(
            "--threshold", metavar="[CLASS=]T", help="From 0 to 1, for all classes or for one."
        ),
    ] = None,
    min_precision: Annotated[
        float | None,
        typer.Option(metavar="P", help="Use thresholds that reached this precision on `select`."),
    ] = None,
    classes: Annotated[
        list[str] | None,
        typer.Option("--class", metavar="NAME", help="Detect only this class. Repeatable."),
    ] = None,
    channel: Annotated[
        int | None,
        typer.Option(metavar="N", min=1, help="Use only this channel, counted from 1."),
    ] = None,
    overwrite: options.Overwrite = False,
    device: options.Device = "auto",
    plugins: options.Plugins = None,
) -> None:
    """Detect events in audio with a saved model."""
    from harness.inference.loading import is_onnx_file, load_model
    from harness.inference.outputs.files import PredictionOutputs
    from harness.inference.outputs.writers import ANNOTATION_SUFFIXES, choose_format
    from harness.inference.predict_files import name_files
    from harness.storage.provenance import OutputGuard

    output_format = choose_format(format_name, out)
    common_threshold, class_thresholds = _parse_thresholds(thresholds or [])
    is_stream = _STANDARD_INPUT in audio
    if is_stream and (len(audio) > 1 or out or scores or plot):
        raise HarnessError(
            "A stream (-) cannot be combined with other audio, --out, --scores or --plot. "
            "Redirect standard output to save its events."
        )
    needs_unique_stems = bool(scores or plot) or output_format in ANNOTATION_SUFFIXES
    files = {} if is_stream else name_files(audio, needs_unique_stems)
    if not is_onnx_file(model):
        from harness import runtime

        runtime.tune_process()
    detector = load_model(model, device, plugins or ())
    if detector.metadata.get("demo_data"):
        _print_note("This model was trained on demo data. It knows no real sounds.")
    threshold: float | dict[str, float] = class_thresholds
    if common_threshold is not None and min_precision is None:
        threshold = dict.fromkeys(detector.classes, common_threshold) | class_thresholds
    elif common_threshold is not None:
        raise HarnessError("With --min-precision, --threshold must name a class: CLASS=T.")
    point = detector.choose_operating_point(
        threshold=threshold, min_precision=min_precision, classes=classes or None
    )
    if point.unreachable_classes:
        _print_note(point.format_warning())
    if is_stream:
        _predict_stream(detector, point, channel, output_format)
        return
    outputs = PredictionOutputs(
        detector=detector,
        point=point,
        channel=channel,
        audio_arguments=audio,
        files=files,
        output_format=output_format,
        out=out,
        scores_directory=scores,
        plot_directory=plot,
        plot_writer=_plot_recording,
        guard=OutputGuard(overwrite),
    )
    _predict_files(outputs)


def _parse_thresholds(texts: list[str]) -> tuple[float | None, dict[str, float]]:
    """Return the threshold for all classes, if any, and those for single classes."""
    common_threshold, class_thresholds = None, {}
    for text in texts:
        name, equals_sign, number = text.rpartition("=")
        try:
            value = float(number)
        except ValueError:
            raise HarnessError(
                f"--threshold takes a number or CLASS=NUMBER; got '{text}'."
            ) from None
        if equals_sign:
            class_thresholds[name] = value
        else:
            common_threshold = value
    return common_threshold, class_thresholds


def _print_note(text: str) -> None:
    print(f"Note: {text}", file=sys.stderr)


def _plot_recording(*arguments: Any) -> None:
    """Call `plot_recording`, importing Matplotlib only when a plot is requested."""
    from harness.report.spectrograms import plot_recording

    plot_recording(*arguments)


def _predict_stream(
    detector: "BaseDetector", point: "OperatingPoint", channel: int | None, output_format: str
) -> None:
    from harness.inference.outputs.writers import write_detection_stream
    from harness.inference.wav_stream import open_wav_stream

    if sys.stdin.isatty():
        raise HarnessError("`-` reads a WAV stream from standard input, which is a terminal.")
    blocks, sample_rate = open_wav_stream(sys.stdin.buffer)
    detections = detector.stream(
        blocks, sample_rate, threshold=point.thresholds, classes=point.thresholds, channel=channel
    )
    write_detection_stream(sys.stdout, detections, output_format, detector)


def _predict_files(outputs: "PredictionOutputs") -> None:
    from harness.audio import AudioError
    from harness.inference.predict_files import ResumeLog, detect_files
    from harness.storage.hashing import hash_json

    outputs.check_paths()
    outputs.write_thresholds()
    directories = [str(outputs.scores_directory), str(outputs.plot_directory)]
    resume_path = outputs.out and Path(f"{outputs.out.absolute()}.unfinished")
    resume_log = ResumeLog(resume_path, hash_json([outputs.settings_key, directories]))
    results = detect_files(outputs, resume_log, _print_note)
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
    outputs.write_events(detections_by_name)
    resume_log.remove()
    if messages:
        counts = f"{len(messages)} of {len(outputs.files)}"
        summary = f"{counts} files could not be read, and have no results:"
        raise HarnessError("\n".join([summary, *messages]))
