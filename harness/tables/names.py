"""Matches the names that different tools give to one clip, class or column."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterable, Sequence
from functools import cached_property, lru_cache
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from harness.tables.parsing import limits

_AUDIO_SUFFIX = re.compile(
    r"\.(wav|wave|w64|rf64|bwf|flac|ogg|oga|opus|mp2|mp3|m4a|m4b|aac|ac3|aif|aifc|aiff|amr|ape|au"
    r"|caf|mka|wma|wv|3gp|avi|m4v|mkv|mov|mp4|mpeg|mpg|mts|webm|wmv)\Z",
    re.IGNORECASE,
)
_UPLOAD_RANK = 7
_SEPARATORS = re.compile(r"[\s_-]")
_LIST_LITERAL = re.compile(r"\[(['\"].*['\"])?\]")
_LIST_ITEM = re.compile(r"""(['"])(.*?)\1(?=,|$)""")
_SYNONYM_LIST = re.compile(r"[A-Z][^,]*(, [a-z][^,]*)+")


def normalize_unicode(name: str) -> str:
    """Return `name` in NFC. macOS stores an accent and its letter as separate code points."""
    return unicodedata.normalize("NFC", name)


@lru_cache(maxsize=2 * limits.MAX_CLASSES)
def get_spelling_key(name: str) -> str:
    """Return the key that `Dog bark`, `dog_bark` and `DOG-BARK` share."""
    return _SEPARATORS.sub("", normalize_unicode(name)).casefold()


def has_audio_suffix(name: str) -> bool:
    """Return whether `name` ends in the extension of an audio or video format."""
    return _AUDIO_SUFFIX.search(name) is not None


def split_tags(cells: Iterable[str]) -> dict[str, list[str]]:
    """Return the tags in each of `cells`, which `;` or `|` separate, or else commas.

    AudioSet's form, `Baby cry, infant cry`, is one tag unless a part is also a tag elsewhere.
    """
    tags = {}
    for cell in set(cells):
        if _LIST_LITERAL.fullmatch(cell):  # a list as pandas writes it
            names = [name for _, name in _LIST_ITEM.findall(cell[1:-1])]
        elif ";" in cell or "|" in cell:
            names = re.split("[;|]", cell)
        else:
            names = re.split(",(?! [a-z])" if cell[:1].isupper() else ",", cell)
        tags[cell] = list(filter(None, map(str.strip, names)))
    keys = {get_spelling_key(name) for names in tags.values() for name in names}

    def split_synonyms(name: str) -> list[str]:
        parts = [part.strip() for part in name.split(",") if part.strip()]
        is_one_tag = _SYNONYM_LIST.fullmatch(name) and keys.isdisjoint(map(get_spelling_key, parts))
        return [name] if is_one_tag else parts

    return {cell: [p for name in tags[cell] for p in split_synonyms(name)] for cell in tags}


def _get_upload_key(name: str) -> str:
    """Return the key of the file name that a web upload, such as Label Studio's, makes of it."""
    return re.sub(r"[^-\w.]", "", get_clip_key(name).rpartition("/")[2].replace(" ", "_"))


def normalize_path(name: str) -> str:
    """Return `name` in NFC and lower case, with forward slashes and no `.` or `..` component."""
    parts = normalize_unicode(name).casefold().replace("\\", "/").split("/")
    return "/".join(part for part in parts if part not in ("", ".", ".."))


def get_clip_key(name: str) -> str:
    """Return the normalized path of `name` without its audio extension."""
    return _AUDIO_SUFFIX.sub("", normalize_path(name))


def _list_trailing_paths(path: str) -> list[str]:
    """Return `["b/c", "c"]` for `a/b/c`."""
    parts = path.split("/")[-limits.MAX_PATH_DEPTH :]
    return ["/".join(parts[start:]) for start in range(1, len(parts))]


class ClipMatch(NamedTuple):
    """The known clips that a name matches under the strictest rule that matches any."""

    indices: Sequence[int]
    rank: int
    """The index of that rule; 0 is an identical name."""
    prefix: str = ""
    """The name's leading directories that the known clips lack, normalized."""

    @property
    def is_same_path(self) -> bool:
        """True if there is a match whose directories are exactly those of the name."""
        return bool(self.indices) and self.rank <= 2


class ClipIndex:
    """Looks up clips by name, ignoring case, Unicode form, audio extension and leading directories.

    `a`, `A.WAV` and `audio/a.wav` all match `a.wav`. One path may be a suffix of the other, but
    `site1/a.wav` never matches `site2/a.wav`.
    """

    def __init__(self, clips: Sequence[str]) -> None:
        self.clips = clips
        self._exact: dict[str, list[int]] = {}
        for index, clip in enumerate(clips):
            self._exact.setdefault(clip, []).append(index)

    @cached_property
    def _indices_by_key(self) -> dict[tuple[int, str], list[int]]:
        indices: dict[tuple[int, str], list[int]] = defaultdict(list)
        for index, clip in enumerate(self.clips):
            indices[_UPLOAD_RANK, _get_upload_key(clip)].append(index)
            for rank, key in enumerate((normalize_path(clip), get_clip_key(clip)), 1):
                indices[rank, key].append(index)
                for trailing_path in _list_trailing_paths(key):
                    indices[rank + 2, trailing_path].append(index)
        return dict(indices)

    def match(self, name: str) -> ClipMatch:
        """Return the clips that `name` may mean: none, one, or several if it is ambiguous."""
        if name in self._exact:
            return ClipMatch(self._exact[name], 0)
        keys = normalize_path(name), get_clip_key(name)
        for rank, key in enumerate(keys * 2, 1):
            if (rank, key) in self._indices_by_key:
                return ClipMatch(self._indices_by_key[rank, key], rank)
        for trailing_paths in zip(*map(_list_trailing_paths, keys), strict=False):
            for rank, key in enumerate(trailing_paths, 1):
                if (rank, key) in self._indices_by_key:
                    prefix = keys[rank - 1][: -len(key) - 1]
                    return ClipMatch(self._indices_by_key[rank, key], rank + 4, prefix)
        upload_key = _get_upload_key(name)
        indices = self._indices_by_key.get((_UPLOAD_RANK, upload_key), [])
        # One of the two names must be the upload's, which has no directory.
        indices = [i for i in indices if upload_key in (keys[1], get_clip_key(self.clips[i]))]
        return ClipMatch(indices, _UPLOAD_RANK)


def find_clips(names: Sequence[str], known: Sequence[str]) -> NDArray[np.intp]:
    """Return the index in `known` of each clip name, or -1, by the rules of `ClipIndex`.

    The result is one-to-one: an ambiguous name gets -1, and of several names that match one clip,
    only the single closest gets its index.
    """
    exact_indices = {name: index for index, name in enumerate(known)}
    if len(exact_indices) == len(known) and exact_indices.keys() >= set(names):
        return np.array([exact_indices[name] for name in names], dtype=np.intp)
    clip_index = ClipIndex(known)
    matches = {name: clip_index.match(name) for name in names}
    claims: dict[int, list[tuple[int, str]]] = defaultdict(list)
    for name, match in matches.items():
        if len(match.indices) == 1:
            claims[match.indices[0]].append((match.rank, name))
    indices = {}
    for index, claimants in claims.items():
        claimants.sort()
        if len(claimants) == 1 or claimants[0][0] < claimants[1][0]:
            indices[claimants[0][1]] = index
    return np.array([indices.get(name, -1) for name in names], dtype=np.intp)


def find_classes(names: Sequence[str], known: Sequence[str]) -> NDArray[np.intp]:
    """Return the index in `known` of each class name, or -1. Only the Unicode form may differ."""
    indices = {name: index for index, name in enumerate(known)}
    exact_names = set(names)
    normalized = {
        normalize_unicode(name): index for name, index in indices.items() if name not in exact_names
    }
    matches = [indices.get(name, normalized.get(normalize_unicode(name), -1)) for name in names]
    return np.array(matches, dtype=np.intp)
