"""Compile Numba kernels, and run them on torch's OpenMP threads."""

import ctypes
import hashlib
from collections.abc import Callable
from contextlib import suppress
from itertools import starmap
from pathlib import Path
from typing import Any

import numba
import torch
from numba.core.caching import FunctionCache
from torch import Tensor

_SOURCE_DIGEST = hashlib.sha256(
    b"".join(path.read_bytes() for path in sorted(Path(__file__).parent.glob("*.py")))
).hexdigest()


class _KernelCache(FunctionCache):  # type: ignore[misc]
    def load_overload(self, signature: Any, context: Any) -> Any:
        """Load without `context.refresh()`, which imports the whole compiler for 0.4 s."""
        with self._guard_against_spurious_io_errors():
            return self._load_overload(signature, context)
        return None

    def _index_key(self, signature: Any, codegen: Any) -> Any:
        """Numba checks only a kernel's own file, but kernels call code in the other files."""
        return super()._index_key(signature, codegen), _SOURCE_DIGEST


def jit_kernel(function: Callable[..., Any]) -> Any:
    """Compile on first use, without reference counting: callers must allocate every array."""
    options = {"nogil": True, "_nrt": False, "error_model": "numpy", "no_cfunc_wrapper": True}
    kernel: Any = numba.njit(**options)(function)
    with suppress(RuntimeError):  # Numba has no writable cache directory
        kernel._cache = _KernelCache(function)
    return kernel


def _find_gomp_parallel() -> Any:
    """Return `GOMP_parallel` of torch's OpenMP runtime. A second pool would oversubscribe."""
    try:
        parallel = ctypes.CDLL(torch._C.__file__).GOMP_parallel
    except (AttributeError, OSError):
        return None
    parallel.argtypes = [ctypes.c_void_p, ctypes.py_object, ctypes.c_uint, ctypes.c_uint]
    parallel.restype = None
    return parallel


_GOMP_PARALLEL = _find_gomp_parallel()
# A builtin, because ctypes would swallow a Ctrl-C that arrived inside a Python function.
_RUN_NEXT = ctypes.CFUNCTYPE(None, ctypes.py_object)(next)


def launch_kernel(kernel: Any, item_count: int, *arguments: Any) -> None:
    """Call `kernel(worker, begin, end, *arguments)` on each thread's range of the work items.

    The ranges are fixed, so per-worker sums are reproducible. Tensors must be contiguous.
    """
    values = [_to_numpy(value) if isinstance(value, Tensor) else value for value in arguments]
    kernel(0, 0, 0, *values)  # compiles here, where an error can be raised
    worker_count = torch.get_num_threads()
    work_ranges = [
        (w, item_count * w // worker_count, item_count * (w + 1) // worker_count, *values)
        for w in range(worker_count)
    ]
    calls = starmap(kernel, work_ranges)
    if _GOMP_PARALLEL and worker_count > 1:
        _GOMP_PARALLEL(_RUN_NEXT, calls, worker_count, 0)
    for _ in calls:  # the ranges that OpenMP had no thread for
        pass


def allocate_worker_buffers(*shape: int) -> Tensor:
    """Return zeros [workers, *shape], for use as scratch space or as accumulators."""
    return torch.zeros(torch.get_num_threads(), *shape, dtype=torch.float32)


def _to_numpy(tensor: Tensor) -> Any:
    assert tensor.is_contiguous() and tensor.dtype in (torch.float32, torch.bfloat16)
    tensor = tensor.detach()
    return (tensor.view(torch.int16) if tensor.dtype == torch.bfloat16 else tensor).numpy()
