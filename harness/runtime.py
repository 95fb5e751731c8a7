"""How models run: process settings, memory layout and precision."""

import ctypes
import logging
import platform
import re
from collections.abc import Iterable
from functools import cache
from typing import Literal, TypeVar

import numpy as np
import torch
from torch import Tensor, nn

from harness.contracts import Model, Prediction
from harness.errors import HarnessError

Precision = Literal["auto", "float32"]
PLANNED_PRECISION_NAMES = {"auto": "bfloat16", "float32": "float32"}
"""The dtype that each result of `resolve_precision` stands for."""
AnyModule = TypeVar("AnyModule", bound=nn.Module)

# Parameters of glibc's mallopt.
_TRIM_THRESHOLD, _TOP_PAD, _MMAP_MAX = -1, -2, -4


def tune_process() -> None:
    """Apply the settings that affect the whole process. For commands and workers, not imports."""
    # NumPy computes `finfo` once, and warns if denormals are already flushed by then.
    for dtype in np.float32, np.float64:
        np.finfo(dtype)
    torch.set_flush_denormal(True)
    tune_allocator()


def tune_allocator() -> None:
    """Make glibc reuse freed memory, as page faults on large tensors take half of a step."""
    if platform.libc_ver()[0] == "glibc":
        mallopt = ctypes.CDLL(None).mallopt
        mallopt(_MMAP_MAX, 0)
        mallopt(_TRIM_THRESHOLD, 2**31 - 1)
        mallopt(_TOP_PAD, 64 * 2**20)


def precision_name(device: torch.device, precision: Precision) -> str:
    """Return the dtype name for convolutions: "bfloat16" only if `device` has it natively."""
    return "bfloat16" if precision == "auto" and _has_bfloat16(device) else "float32"


def resolve_precision(precision: Precision, devices: Iterable[torch.device]) -> Precision:
    """Return "auto" only if it means bfloat16 on all `devices`, so that a cache key is exact."""
    is_bfloat16 = all(precision_name(device, precision) == "bfloat16" for device in devices)
    return "auto" if is_bfloat16 else "float32"


def place(model: AnyModule, device: torch.device) -> AnyModule:
    """Move a model to a device, in the memory layout that its convolutions are fastest in."""
    model.to(device)
    for module in model.modules():
        if isinstance(module, nn.Conv2d):
            module.weight.data = module.weight.data.to(memory_format=torch.channels_last)
    return model


def predict(
    model: Model, features: Tensor, valid: Tensor, precision: Precision, /, **extras: Tensor
) -> Prediction:
    """Run a model at the device's best precision, and return float32."""
    if precision_name(features.device, precision) == "float32":
        prediction = model(features, valid, **extras)
    else:
        with torch.autocast(features.device.type, torch.bfloat16, cache_enabled=False):
            prediction = model(features, valid, **extras)
    return Prediction(*(part.float() for part in prediction))


@cache
def _has_bfloat16(device: torch.device) -> bool:
    if device.type == "cuda":
        return torch.cuda.get_device_capability(device)[0] >= 8
    # oneDNN alone also says yes where it only emulates bfloat16; torch alone ignores its ISA cap.
    return (
        device.type == "cpu"
        and torch.backends.mkldnn.is_available()
        and torch.cpu._is_avx512_bf16_supported()
        and torch.ops.mkldnn._is_mkldnn_bf16_supported()
    )


def list_devices(name: str) -> list[torch.device]:
    """Return the devices that `name` selects.

    `cuda` is every GPU that this build of torch can use. `auto` is the same, or the CPU if there
    is none. `mps`, Apple's GPU, is used only on request.
    """
    if not re.fullmatch(r"auto|cpu|mps|cuda(:[0-9]{1,2})?", name):
        raise HarnessError(f"The device must be auto, cpu, mps, cuda or cuda:N, not '{name}'.")
    if name == "mps" and not torch.backends.mps.is_available():
        raise HarnessError("There is no device 'mps': it needs a Mac with Apple silicon.")
    if name in ("cpu", "mps"):
        return [torch.device(name)]
    errors_by_gpu = _check_gpus()
    if name.startswith("cuda:"):
        errors_by_gpu = {gpu: error for gpu, error in errors_by_gpu.items() if str(gpu) == name}
    usable_gpus = [gpu for gpu, error in errors_by_gpu.items() if error is None]
    errors = " ".join(dict.fromkeys(filter(None, errors_by_gpu.values())))
    if not usable_gpus and name != "auto":
        reason = errors or f"torch sees {torch.cuda.device_count()} GPUs."
        raise HarnessError(f"There is no device '{name}' that torch can use: {reason}")
    devices = usable_gpus or [torch.device("cpu")]
    if errors:
        _warn_once(f"Using {', '.join(map(str, devices))}. {errors}")
    return devices


def resolve_device(name: str) -> torch.device:
    """Return the first device that `name` selects: see `list_devices`."""
    return list_devices(name)[0]


def _check_gpus() -> dict[torch.device, str | None]:
    """Return each visible GPU with the reason why torch cannot use it, or None if it can."""
    # `device_count` asks NVML, which lists a GPU even if its driver is too old for this build.
    gpus = [torch.device("cuda", index) for index in range(torch.cuda.device_count())]
    if gpus:
        try:
            torch.cuda.init()
        except RuntimeError as error:
            return dict.fromkeys(gpus, f"CUDA failed to initialize: {error}")
    return {gpu: _check_gpu_architecture(gpu) for gpu in gpus}


def _check_gpu_architecture(gpu: torch.device) -> str | None:
    """Compare compute capabilities, as a trial kernel would leave a CUDA context on every GPU."""
    architectures = torch.cuda.get_arch_list()
    targets = re.findall(r"(sm|compute)_(\d+)(\d)", " ".join(architectures))
    major, minor = torch.cuda.get_device_capability(gpu)
    for code_type, target_major, target_minor in targets:
        # PTX code ("compute") runs on any later GPU, binary code ("sm") within its major version.
        is_same_family = code_type == "compute" or int(target_major) == major
        if is_same_family and (int(target_major), int(target_minor)) <= (major, minor):
            return None
    if not targets:  # a ROCm build, which names its architectures differently
        return None
    return (
        f"{gpu} has compute capability {major}.{minor}, but torch {torch.__version__} has kernels "
        f"only for {', '.join(architectures)}. Install a build of torch that supports it."
    )


@cache
def _warn_once(message: str) -> None:
    logging.getLogger(__name__).warning(message)
