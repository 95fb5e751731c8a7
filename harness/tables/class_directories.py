"""Tags from the directory that each recording is in."""

from collections.abc import Iterable

from harness.tables.label_types import Labels
from harness.tables.names import get_spelling_key, split_tags


def is_unlabelled_directory(name: str) -> bool:
    """Return whether a directory beside class directories holds audio without labels."""
    return get_spelling_key(name) in ("unlabeled", "unlabelled")


def read_class_directories(source: object, clips: Iterable[str]) -> Labels:
    """Return the tags of `clips`, which are relative paths, from their first directory.

    As in BirdNET, `wren,owl` gives two tags and `-wren` none. Clips in `unlabeled` are omitted.
    """
    directories = {clip: clip.partition("/")[0] for clip in clips if "/" in clip}
    names = split_tags(directories.values())
    tags = {
        clip: [name for name in names[directory] if not name.startswith("-")]
        for clip, directory in directories.items()
        if not is_unlabelled_directory(directory)
    }
    return Labels.from_tags("class directories", source, tags)
