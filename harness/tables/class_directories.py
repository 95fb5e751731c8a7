"""Tags from the directory that each recording is in, by BirdNET's conventions."""

from collections.abc import Iterable

from harness.tables.label_types import Labels
from harness.tables.names import get_spelling_key

_NON_EVENT_DIRECTORIES = ("noise", "other", "background", "silence")
_UNLABELLED_DIRECTORIES = ("unlabeled", "unlabelled")


def read_class_directories(source: object, clips: Iterable[str]) -> Labels:
    """Return the tags of `clips`, which are relative paths, from their first directory.

    `wren,owl` gives two tags. `-wren` holds negative examples, which have no tag, like those in
    `noise`, `other`, `background` and `silence`. Clips in `unlabeled` are omitted.
    """
    tags = {}
    untagged_directories = set()
    for clip in clips:
        directory, separator, _ = clip.partition("/")
        if not separator or get_spelling_key(directory) in _UNLABELLED_DIRECTORIES:
            continue
        names = filter(None, map(str.strip, directory.split(",")))
        tags[clip] = [
            name
            for name in names
            if not name.startswith("-") and name.casefold() not in _NON_EVENT_DIRECTORIES
        ]
        if not tags[clip]:
            untagged_directories.add(directory)
    notes = tuple(
        f"{source}: the recordings in '{directory}' are negative examples, and have no tag."
        for directory in sorted(untagged_directories)
    )
    return Labels.from_tags("class directories", source, tags, notes=notes)
