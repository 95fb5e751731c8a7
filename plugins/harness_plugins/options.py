"""The types of the options that several plugins share."""

from typing import Annotated, TypeVar

from pydantic import AfterValidator, BeforeValidator, Field


def _require_odd(size: int) -> int:
    if size % 2 == 0:
        raise ValueError("must be odd, so that the output frames are aligned with the input")
    return size


def _split_scalar(values: object) -> object:
    return str(values).split() if isinstance(values, str | int | float) else values


# The upper limits reject a mistyped value before it exhausts memory.
Size = Annotated[int, Field(ge=1, le=2048)]
SampleCount = Annotated[int, Field(ge=1, le=65_536)]
SampleRate = Annotated[int, Field(ge=100, le=768_000)]
Widths = Annotated[tuple[Size, ...], Field(min_length=1, max_length=100)]
Strides = Annotated[tuple[Size, ...], Field(max_length=100)]
Fraction = Annotated[float, Field(ge=0, le=1)]
DropoutProbability = Annotated[float, Field(ge=0, lt=1)]
KernelSize = Annotated[Size, AfterValidator(_require_odd)]

Item = TypeVar("Item")
Candidates = Annotated[
    tuple[Item, ...], BeforeValidator(_split_scalar), Field(min_length=1, max_length=100)
]
"""The values that a decoder tries: a list, one value, or text with spaces between them."""
