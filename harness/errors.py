"""The exception for invalid user input, and helpers that format its messages."""

import re
from collections.abc import Iterable
from difflib import get_close_matches

_WORD = re.compile(r"\w+")


class HarnessError(Exception):
    """Invalid user input. The command line prints its message without a traceback."""


def format_suggestion(name: str, valid: Iterable[str]) -> str:
    """Return a sentence with the closest match for `name` in `valid`, or else all valid names."""
    names = sorted(valid)
    names_by_casefold = {candidate.casefold(): candidate for candidate in names}
    # A name that contains all the words, as "Chicken, rooster" does, precedes a similar spelling.
    words = set(_WORD.findall(name.casefold()))
    supersets = [key for key in names_by_casefold if words and words <= set(_WORD.findall(key))]
    matches = sorted(supersets, key=len) or get_close_matches(
        name.casefold(), names_by_casefold, n=1
    )
    if matches:
        return f"Did you mean '{names_by_casefold[matches[0]]}'?"
    return f"Valid names: {format_truncated_list(names, 50)}." if names else "There are none."


def format_truncated_list(items: Iterable[object], max_count: int = 5) -> str:
    """Return the first `max_count` of `items`, separated by commas, and a count of the rest."""
    texts = [str(item) for item in items]
    suffix = f" and {len(texts) - max_count} more" if len(texts) > max_count else ""
    return ", ".join(texts[:max_count]) + suffix


def format_count(count: int, noun: str) -> str:
    """Return `count` followed by `noun`, with a plural "s" unless `count` is 1."""
    return f"{count} {noun}{'' if count == 1 else 's'}"
