"""The audio files in a directory, and the label files that belong to them."""

from pathlib import Path

from harness.audio import find_audio
from harness.errors import HarnessError
from harness.tables import Labels
from harness.tables.file_names import get_relative_name, is_per_recording, list_clip_names
from harness.tables.recording_index import RecordingIndex


class AudioIndex(RecordingIndex):
    """The recordings in a directory. A recording's name is its path relative to `root`."""

    def __init__(self, root: Path) -> None:
        if not root.is_dir():
            raise HarnessError(f"The audio directory {root} does not exist.")
        self.paths = {get_relative_name(path, root): path for path in find_audio(root)}
        if not self.paths:
            raise HarnessError(f"{root} has no audio files.")
        super().__init__(root, list(self.paths))

    def match_labels(self, labels: Labels) -> tuple[Labels, list[str]]:
        """Return one table's labels under its recordings' names, and its clips without audio."""
        recordings = self.match_table(labels.clips)
        names = {clip: name for clip, name in recordings.items() if name is not None}
        return labels.rename_clips(names), [clip for clip in recordings if clip not in names]


def assign_recordings(
    parts: dict[Path, Labels], directory: Path, audio: AudioIndex
) -> tuple[dict[Path, Labels], list[str]]:
    """Match the label files `parts` in `directory` with the recordings of `audio`.

    Returns each file's labels under the names of its recordings, without the files that match
    none, and the names of the clips that have no audio.
    """
    matched, missing = {}, []
    for path, recordings in audio.match_label_files(parts, directory).items():
        labels = parts[path]
        names = {clip: name for clip, name in recordings.items() if name is not None}
        if names:
            matched[path] = labels.rename_clips(names)
        if is_per_recording(path, labels):
            # An empty text file that is named after no recording is not a label track.
            if not names and (labels.events or labels.unknown or labels.tags):
                missing.append(list_clip_names(get_relative_name(path, directory))[-1])
        else:
            missing += [clip for clip in recordings if clip not in names]
    return matched, missing
