"""Runs a detector over files and directories, and resumes an interrupted command."""

import json
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from pathlib import Path

from harness.audio import Audio, AudioError, AudioFile, find_audio, percent_encode_filename
from harness.decoding import RawScores
from harness.errors import HarnessError
from harness.inference.detections import list_detections
from harness.inference.outputs.files import PredictionOutputs, replace_suffix
from harness.storage.hashing import hash_json
from harness.tables import Event

_FRAMES_PER_BATCH = 4096
_ENTRY_START = re.compile(rb'\["[0-9a-f]*("|$)|\[?$', re.MULTILINE)
"""Matches the first entry of a resume log, even if an interruption truncated it."""


def name_files(paths: Sequence[Path], needs_unique_stems: bool) -> dict[str, Path]:
    """Return the audio files by their names in the output.

    A file in one of the directories in `paths` is named relative to it. With `needs_unique_stems`,
    the names must also differ without their extensions.
    """
    files_by_name: dict[str, Path] = {}
    files_by_key: dict[str, Path] = {}
    for path in paths:
        if not path.exists():
            raise HarnessError(f"{path} does not exist.")
        is_directory = path.is_dir()
        files = find_audio(path) if is_directory else [path]
        if not files:
            raise HarnessError(f"{path} has no audio files.")
        for file in files:
            name = percent_encode_filename(
                file.relative_to(path).as_posix() if is_directory else file.name
            )
            key = replace_suffix(name, "") if needs_unique_stems else name
            other = files_by_key.setdefault(key, file)
            if other != file and other.resolve() != file.resolve():
                raise HarnessError(
                    f"{other} and {file} would share a name in the output. Give a directory "
                    "that contains both, rename one, or process them separately."
                )
            files_by_name[name] = file
    return files_by_name


class ResumeLog:
    """One JSON line per finished file, valid only for the same file state and `settings_key`.

    If `path` is None, nothing is logged.
    """

    def __init__(self, path: Path | None, settings_key: str) -> None:
        self.path, self.settings_key = path, settings_key
        self.completed: dict[str, list[Event]] = {}
        """The events of finished files, by `get_key`, if their scores and plots still exist."""
        content = path.read_bytes().lstrip() if path and path.exists() else b""
        if not _ENTRY_START.match(content):
            raise HarnessError(
                f"{path} is not the resume log of an earlier command. Move it, or change --out."
            )
        for line in content.splitlines():
            with suppress(ValueError, TypeError):  # an interruption may have truncated a line
                key, detections, output_paths = json.loads(line)
                if all(Path(output).is_file() for output in output_paths):
                    self.completed[key] = [Event(*fields) for fields in detections]

    def get_key(self, name: str, file: Path) -> str:
        """Return a hash that changes when `file` does."""
        try:
            stat = file.stat()
        except OSError:
            return ""
        state = [name, stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns, stat.st_ino]
        return hash_json([self.settings_key, state])

    def append(self, key: str, detections: list[Event], output_paths: list[Path]) -> None:
        if self.path:
            entry = [
                key,
                [[*event, event.confidence] for event in detections],
                [str(path.absolute()) for path in output_paths],
            ]
            self.path.parent.mkdir(parents=True, exist_ok=True)
            with self.path.open("a", encoding="utf-8") as file:
                file.write(f"\n{json.dumps(entry)}")

    def remove(self) -> None:
        if self.path:
            self.path.unlink(missing_ok=True)


def detect_files(
    outputs: PredictionOutputs, resume_log: ResumeLog, on_note: Callable[[str], None]
) -> Iterator[tuple[str, list[Event] | AudioError]]:
    """Yield each file's name with its events, or with the error that reading it raised.

    Files in `resume_log` come first, and unreadable files last. `on_note` receives the warnings
    about readable files, such as a wrong length in a header.
    """
    detector, point, files = outputs.detector, outputs.point, outputs.files
    keys = {name: resume_log.get_key(name, file) for name, file in files.items()}
    pending_names = []
    for name, key in keys.items():
        if key in resume_log.completed:
            yield name, resume_log.completed[key]
        else:
            pending_names.append(name)
    errors: dict[int, AudioError] = {}

    def open_recordings() -> Iterator[tuple[int, Audio]]:
        for index, name in enumerate(pending_names):
            try:
                audio = AudioFile.open(files[name], outputs.channel)
            except AudioError as error:
                errors[index] = error
                continue
            for note in audio.notes:
                on_note(note)
            yield index, audio

    results = detector.run(open_recordings(), errors.__setitem__)
    named_results = ((pending_names[index], raw) for index, raw in results if index not in errors)
    for batch in _batch_by_frames(named_results):
        scores = point.select_classes(detector.decode(batch))
        for index, detections in enumerate(list_detections(scores, point.thresholds)):
            name = scores.clips[index]
            output_paths = outputs.write_recording(scores, index, detections)
            resume_log.append(keys[name], detections, output_paths)
            yield name, detections
    for index in sorted(errors):
        yield pending_names[index], errors[index]


def _batch_by_frames(results: Iterable[tuple[str, RawScores]]) -> Iterator[dict[str, RawScores]]:
    """Group short recordings, because decoding them one by one is several times slower."""
    batch, frame_count = {}, 0
    for name, raw in results:
        batch[name] = raw
        frame_count += len(raw.frames)
        if frame_count >= _FRAMES_PER_BATCH:
            yield batch
            batch, frame_count = {}, 0
    if batch:
        yield batch
