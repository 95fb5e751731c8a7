"""The schema of a data set file. docs/data.md explains each key."""

import re
from typing import Annotated, Any

from pydantic import AfterValidator, BeforeValidator, Field

from harness.errors import HarnessError, format_suggestion
from harness.storage.yaml_files import StrictModel
from harness.tables.label_types import UNKNOWN_LABELS, LabelOptions
from harness.tables.names import get_spelling_key
from harness.tables.parsing.columns import ROLES
from harness.tables.parsing.numbers import parse_time_unit

CLASS_DIRECTORIES = "folders"
"""As `labels`: each recording is tagged with the name of the directory that it is in."""


def _check_pattern(pattern: str) -> str:
    try:
        re.compile(pattern)
    except (re.error, OverflowError, RecursionError) as error:
        raise ValueError(f"this is not a regular expression ({error}).") from None
    return pattern


def _check_columns(columns: dict[str, str]) -> dict[str, str]:
    for role in columns:
        if role not in ROLES:
            raise ValueError(f"'{role}' is not a column role. {format_suggestion(role, ROLES)}")
    return columns


def _check_time_unit(unit: str) -> str:
    try:
        parse_time_unit(unit)
    except HarnessError as error:
        raise ValueError(str(error)) from None
    return unit


class SourceConfig(StrictModel):
    """A directory of audio with its labels. Paths are relative to the data set file."""

    audio: str
    labels: str | None = None
    label_column: str | None = None
    columns: Annotated[dict[str, str], AfterValidator(_check_columns)] = {}
    time_unit: Annotated[str, AfterValidator(_check_time_unit)] | None = None
    annotated_classes: list[str] | None = None
    annotated_spans: str | None = None
    rows: dict[str, list[str]] = {}
    ignore_columns: list[str] = []
    site: str | None = None
    site_column: str | None = None
    metadata: str | None = None
    split: list[str] | None = None
    directories: list[str] = ["."]
    skip_directories: list[str] = []
    channel: Annotated[int, Field(ge=1)] | None = None
    """The audio channel to read, counted from 1. None mixes all channels down."""


def _normalize_sources(value: Any) -> Any:
    items = value if isinstance(value, list) else [value]
    return [{"audio": item} if isinstance(item, str) else item for item in items]


Sources = Annotated[list[SourceConfig], BeforeValidator(_normalize_sources)]
Share = Annotated[float, Field(gt=0, lt=1)]


class DatasetConfig(StrictModel):
    name: str | None = None
    desed: str | None = None
    """A directory in DESED's layout, which supplies the splits that the file omits."""
    strong: Sources = []
    weak: Sources = []
    unlabeled: Sources = []
    select: Sources = []
    test: Sources = []
    tests: dict[Annotated[str, Field(pattern=r"^[\w-]{1,50}$")], Sources] = {}
    classes: list[str] | None = None
    rename: dict[str, str | None] = {}
    unknown_labels: list[str] = list(UNKNOWN_LABELS)
    exclude: list[str] = []
    site_pattern: Annotated[str, AfterValidator(_check_pattern)] | None = None
    select_share: Share = 0.15
    test_share: Share = 0.2
    seed: int = 0

    def list_sources(self) -> list[SourceConfig]:
        """Return the sources of all splits."""
        splits = [self.strong, self.weak, self.unlabeled, self.select, self.test]
        return [source for sources in [*splits, *self.tests.values()] for source in sources]

    def get_label_options(self, source: SourceConfig) -> LabelOptions:
        """Return how to read the labels of `source`. `rename` and `classes` make a label known."""
        named = {"label": source.label_column, "site": source.site_column}
        columns = {role: name for role, name in named.items() if name} | source.columns
        known_keys = set(map(get_spelling_key, [*self.rename, *(self.classes or ())]))
        unknown = [name for name in self.unknown_labels if get_spelling_key(name) not in known_keys]
        return LabelOptions(
            columns,
            source.time_unit,
            unknown,
            channel=source.channel,
            rows=source.rows,
            ignore_columns=source.ignore_columns,
        )
