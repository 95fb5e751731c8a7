"""The record of what a search or review directory was made from."""

from pathlib import Path
from typing import Any, Self

from harness.errors import HarnessError
from harness.storage.files import read_versioned_json, write_json
from harness.storage.yaml_files import StrictModel, validate_config

INPUTS_FILENAME = "inputs.json"
CANDIDATES_FILENAME = "candidates.tsv"
VERDICTS_FILENAME = "verdicts.tsv"
CHECKS_FILENAME = "checks.tsv"
MODEL_DIRECTORY = "model"
FORMAT = 1


class Inputs(StrictModel):
    """Absolute paths. A search has `examples`, and the review of a table has `events`."""

    format: int = FORMAT
    audio: list[str]
    events: str | None = None
    examples: str | None = None
    encoder: str | dict[str, Any] | None = None
    store: str | None = None
    plugins: list[str] = []
    content_hashes: dict[str, str] = {}
    """By `filename`, which audio the verdicts of a search refer to."""

    @classmethod
    def read(cls, directory: Path) -> Self | None:
        path = directory / INPUTS_FILENAME
        if directory.exists() and not directory.is_dir():
            raise HarnessError(f"{directory} is not a directory.")
        return (
            validate_config(cls, read_versioned_json(path, FORMAT), path) if path.exists() else None
        )

    def write(self, directory: Path) -> None:
        write_json(
            directory / INPUTS_FILENAME, self.model_dump(exclude_defaults=True) | {"format": FORMAT}
        )
