"""JSON files, validated with errors that name the file and the location in it."""

import json
from pathlib import Path
from typing import Any, TypeVar

from pydantic import TypeAdapter, ValidationError

from harness.errors import HarnessError
from harness.tables.parsing.delimited import UnknownFormatError, read_text

_Content = TypeVar("_Content")


def read_json(path: Path) -> Any:
    try:
        return json.loads(read_text(path))
    except (ValueError, RecursionError) as error:
        raise UnknownFormatError(f"{path} is not valid JSON: {error}.") from None


def validate_json(path: Path, content_type: type[_Content], content: Any) -> _Content:
    try:
        return TypeAdapter(content_type).validate_python(content)
    except ValidationError as error:
        first = error.errors()[0]
        location = ".".join(map(str, first["loc"]))
        raise HarnessError(f"{path}, at {location or 'the top'}: {first['msg']}.") from None
