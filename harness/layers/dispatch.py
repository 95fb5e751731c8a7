"""The choice between a layer's fast path and its plain one."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

import torch
from torch import Tensor

_plain = ContextVar("plain", default=False)


@contextmanager
def plain_layers() -> Iterator[None]:
    """Run every layer as ordinary torch operations, as is needed for second derivatives."""
    token = _plain.set(True)
    try:
        yield
    finally:
        _plain.reset(token)


def runs_fast(values: Tensor) -> bool:
    """Whether the kernels can take this input. Tracers and exporters cannot see into them."""
    traced = torch.compiler.is_compiling() or torch.jit.is_tracing()  # type: ignore[attr-defined]
    return (
        not (traced or _plain.get())
        and type(values) is Tensor
        and values.is_cpu
        and values.dtype in (torch.float32, torch.bfloat16)
        and values.numel() > 0
    )
