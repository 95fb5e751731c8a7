"""What a label file's path says about the recording that it belongs to."""

import re
from collections import deque
from pathlib import Path, PurePosixPath

from harness.tables.label_types import OWN_CLIP, Labels
from harness.tables.names import get_clip_key, has_audio_suffix
from harness.tables.parsing.workbooks import UNSUPPORTED_WORKBOOK_SUFFIXES, WORKBOOK_SUFFIXES

TABLE_SUFFIXES = (".tsv", ".csv", *WORKBOOK_SUFFIXES, *UNSUPPORTED_WORKBOOK_SUFFIXES)
DETECTIONS = ".detections"
"""The marker in the name of a file that a model writes for one recording."""

_UNDECODABLE_BYTE = re.compile("[\udc80-\udcff]")
_LABEL_WORDS = (
    "labels?|annotations?|annot|selections?|tables?|tracks?|events?|tags?|raven|audacity|textgrids?"
    "|ground[_ -]?truth|truth|gt|reference|manual|checked|detections|predictions"
)
_LABEL_ENDING = re.compile(
    rf"(\.birdnet\..*|\.table\.\d+|[._ -]+({_LABEL_WORDS}))\Z", re.IGNORECASE
)
_OTHER_ENDING = re.compile(r"\.[^\W\d][^./]*\Z")
_CONTENT_WORD = re.compile(
    rf"(?<![^\W_])({_LABEL_WORDS}|meta(data)?|txt|csv|tsv|audio|wavs?|flac|mp3|recordings?|sounds?"
    r"|clips?|files?)(?![^\W_])",
    re.IGNORECASE,
)


def list_files(directory: Path) -> list[Path]:
    """Return the files at any depth, sorted, without hidden ones and Excel's lock files.

    A directory that several symbolic links lead to is searched once.
    """
    paths, queue, visited = [], deque([directory]), set(directory.resolve().parents)
    while queue:
        current = queue.popleft()
        resolved = current.resolve()
        if resolved in visited:
            continue
        visited.add(resolved)
        for path in sorted(current.iterdir()):
            if path.name.startswith((".", "~$")) or path.name == "__MACOSX":
                continue
            if not path.is_dir():
                paths.append(path)
            elif path.is_symlink():
                queue.append(path)  # last, so that a directory's own name takes precedence
            else:
                queue.appendleft(path)
    return sorted(paths)


def percent_encode_filename(name: object) -> str:
    """Return `name` as valid Unicode, with each byte that is not UTF-8 percent-encoded (`%E9`)."""
    return _UNDECODABLE_BYTE.sub(lambda match: f"%{ord(match[0]) & 0xFF:02X}", str(name))


def get_relative_name(path: Path, directory: Path) -> str:
    """Return `path` relative to `directory`, as text that can be encoded in UTF-8."""
    return percent_encode_filename(path.relative_to(directory).as_posix())


def list_clip_names(label_path: str, any_ending: bool = False) -> list[str]:
    """Return the clip names that a label file's relative path may stand for, longest first.

    `a_labels.txt` gives `a_labels` and `a`. With `any_ending`, any word after a dot is dropped
    too, as in `a.alice.txt`. A number never is: `take1.2.txt` is not about `take1`.
    """
    directory, separator, name = label_path.rpartition("/")
    names = [PurePosixPath(name).stem]
    while not has_audio_suffix(names[-1]):
        ending = _LABEL_ENDING.search(names[-1], 1)
        if ending is None and any_ending:
            ending = _OTHER_ENDING.search(names[-1], 1)
        if ending is None:
            break
        names.append(names[-1][: ending.start()])
    return [directory + separator + name for name in names]


def is_per_recording(path: Path, labels: Labels) -> bool:
    """Return whether the label file at `path` is only about the recording it is named after."""
    if labels.clips in ((), (OWN_CLIP,)):
        return True
    own_keys = map(get_clip_key, list_clip_names(path.name))
    return len(labels.clips) == 1 and get_clip_key(labels.clips[0]).rpartition("/")[2] in own_keys


def qualify_clip(clip: str, label_path: str) -> str:
    """Return a `clip` name without directories as a path beside the relative `label_path`."""
    directory, separator, _ = label_path.rpartition("/")
    return clip if "/" in clip or "\\" in clip else directory + separator + clip


def strip_content_directories(path: str) -> str:
    """Remove the words that only say what a directory holds, such as `labels` and `audio`.

    `labels/north/a` and `north_audio/a` both become `north/a`.
    """
    *directories, name = path.replace("\\", "/").split("/")
    stripped = [_CONTENT_WORD.sub("", directory).strip("_- .") for directory in directories]
    return "/".join([*filter(None, stripped), name])
