"""A split's extracted windows on disk, read a batch at a time so that memory stays flat."""

from collections.abc import Callable, Sequence
from pathlib import Path

import torch
from torch import Tensor

from harness.audio import Audio
from harness.data.windows.extraction import Extractor, extract_windows
from harness.storage.files import read_json, write_json

# The largest fraction of free GPU memory that one cache takes. The rest is for activations.
MAX_DEVICE_MEMORY_FRACTION = 0.25
_WINDOWS_PER_TRANSFER = 256


def write_cache(
    directory: Path,
    recordings: Sequence[Audio],
    extractor: Extractor,
    on_done: Callable[[int], None],
) -> None:
    """Extract and store every window. `on_done` receives the number of recordings started."""
    count = 0
    with (directory / "windows.bin").open("wb") as file:
        for window in extract_windows(enumerate(recordings), {"": extractor}):
            values = window.extracted[""].cpu().contiguous()
            file.write(values.view(torch.uint8).numpy().data)
            count += 1
            on_done(window.recording + 1)
    dtype = str(values.dtype).removeprefix("torch.")
    write_json(directory / "windows.json", {"shape": [count, *values.shape], "dtype": dtype})


class FeatureCache:
    def __init__(self, directory: Path, device: torch.device | None = None) -> None:
        """With a GPU as `device`, the whole cache moves there if it fits."""
        layout = read_json(directory / "windows.json")
        self.path = directory / "windows.bin"
        self.count, *self.shape = layout["shape"]
        self.dtype: torch.dtype = getattr(torch, layout["dtype"])
        self.resident: Tensor | None = None
        if device is not None and device.type == "cuda":
            free_bytes, _ = torch.cuda.mem_get_info(device)
            if self.path.stat().st_size < MAX_DEVICE_MEMORY_FRACTION * free_bytes:
                resident = torch.empty(self.count, *self.shape, dtype=self.dtype, device=device)
                for start in range(0, self.count, _WINDOWS_PER_TRANSFER):
                    stop = min(start + _WINDOWS_PER_TRANSFER, self.count)
                    resident[start:stop] = self.read_range(start, stop)
                self.resident = resident

    def read(self, indices: Sequence[int]) -> Tensor:
        """Return a copy of the windows at `indices`, [len(indices), *shape]."""
        if self.resident is not None:
            rows = torch.tensor(indices).to(self.resident.device, non_blocking=True)
            return self.resident[rows]
        windows = torch.empty(len(indices), *self.shape, dtype=self.dtype)
        with self.path.open("rb") as file:
            for index, window in zip(indices, windows.view(torch.uint8).numpy(), strict=True):
                file.seek(index * window.nbytes)
                file.readinto(window.data)
        return windows

    def read_range(self, start: int, stop: int) -> Tensor:
        """Like `read(range(start, stop))`, with one read."""
        if self.resident is not None:
            return self.resident[start:stop].clone()
        windows = torch.empty(stop - start, *self.shape, dtype=self.dtype)
        with self.path.open("rb") as file:
            file.seek(start * windows[0].nbytes)
            file.readinto(windows.view(torch.uint8).numpy().data)
        return windows
