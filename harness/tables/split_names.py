"""The words by which people mark a split, in a directory, a table's name or a column."""

import re
from functools import lru_cache

SPLIT_WORDS = {
    "test": "test|testing|eval|evaluation|evaluate|holdout|heldout",
    "select": "select|val|valid|validation|validate",
    "train": "train|training|trainval",
    "dev": "dev|devel|development",
}
"""`dev` is the validation split beside training data, and otherwise the training data."""


@lru_cache(maxsize=4096)
def find_named_split(name: str) -> str | None:
    """Return the key of `SPLIT_WORDS` that the words of `name` give. `train_test` gives none."""
    text = re.sub("(?<=[a-z])(?=[A-Z][a-z])", " ", name).lower()
    text = re.sub("(held|hold)[ _-]out", "holdout", text)
    splits = [
        split
        for split, words in SPLIT_WORDS.items()
        if re.search(rf"(?<![^\W\d_])({words})(set|data)?(?![^\W\d_])", text)
    ]
    if "train" in splits:
        return None if "test" in splits else "train"
    return next(iter(splits), None)
