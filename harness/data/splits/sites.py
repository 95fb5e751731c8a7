"""Infers the site of recordings that no `site_column` covers, such as unlabelled audio."""

import re
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path

from harness.data.dataset import Recording
from harness.tables.names import get_spelling_key

MAX_SITE_WORDS = 3

_WORD_SEPARATOR = re.compile(r"[\s_.-]+")


class SiteResolver:
    """Learns, from the recordings that have a site, which parts of a path identify it.

    A site's name identifies it, in a directory name or a filename, unless another site's paths
    contain it. A directory identifies a site if all its known recordings are from that site.
    """

    def __init__(self, recordings: Iterable[Recording]) -> None:
        sites_by_key: dict[str | Path, set[str]] = defaultdict(set)
        for recording in recordings:
            if recording.site is None:
                continue
            keys = _list_path_keys(recording)
            # A bare number may be a counter or a date, so the site's own paths must contain it.
            if not recording.site.isdecimal():
                keys.append(get_spelling_key(recording.site))
            for key in keys:
                sites_by_key[key].add(recording.site)
        unique_sites = {key: min(sites) for key, sites in sites_by_key.items() if len(sites) == 1}
        self._sites = {
            key: site
            for key, site in unique_sites.items()
            if isinstance(key, Path) or key == get_spelling_key(site)
        }

    def resolve(self, recording: Recording) -> Recording:
        """Return `recording` with the site that its path identifies, if it has none yet."""
        if recording.site is not None:
            return recording
        sites = (self._sites[key] for key in _list_path_keys(recording) if key in self._sites)
        return replace(recording, site=next(sites, None))


def _list_path_keys(recording: Recording) -> list[str | Path]:
    """Return the words and short phrases of the recording's name, and then its directory."""
    path = recording.audio.path
    keys: list[str | Path] = []
    for part in [*recording.name.split("/")[:-1], path.parent.name, path.stem]:
        words = _WORD_SEPARATOR.split(part)
        for start in range(len(words)):
            ends = range(min(len(words), start + MAX_SITE_WORDS), start, -1)
            keys += [get_spelling_key("".join(words[start:end])) for end in ends]
    return [*keys, path.parent]
