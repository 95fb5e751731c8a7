"""A bidirectional GRU."""

import torch
from torch import Tensor, nn

from harness.layers.dispatch import runs_fast


class BiGRU(nn.Module):
    """One bidirectional GRU layer from a zero state. [B, K, inputs] -> [B, K, 2 * size].

    The state and the output are never in reduced precision.
    """

    def __init__(self, inputs: int, size: int) -> None:
        super().__init__()
        self.gru = nn.GRU(inputs, size, batch_first=True, bidirectional=True)

    def forward(self, sequence: Tensor) -> Tensor:
        parameter_dtype = next(self.parameters()).dtype
        if not (runs_fast(sequence) and parameter_dtype == torch.float32):
            with torch.autocast(sequence.device.type, enabled=False):
                return self.gru(sequence.to(parameter_dtype))[0]
        from harness.layers.kernels.recurrence import GRURecurrence

        # As a 1×1 convolution this goes to oneDNN, which on AMD is twice as fast as torch's BLAS.
        projected = torch.conv2d(
            sequence.contiguous()[:, None].permute(0, 3, 1, 2),
            self._stack_directions("weight_ih").flatten(0, 1)[:, :, None, None],
            self._stack_directions("bias_ih").flatten(),
        )
        inputs = projected.permute(0, 2, 3, 1).reshape(*sequence.shape[:2], 2, -1)
        return GRURecurrence.apply(
            inputs, self._stack_directions("weight_hh"), self._stack_directions("bias_hh")
        ).flatten(2)

    def _stack_directions(self, name: str) -> Tensor:
        return torch.stack([getattr(self.gru, f"{name}_l0{suffix}") for suffix in ("", "_reverse")])
