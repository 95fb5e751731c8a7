"""Dropout for use outside `Fused`."""

from torch import Tensor, nn

from harness.layers.dispatch import runs_fast


class Dropout(nn.Dropout):
    """`nn.Dropout` for sequences [B, K, C]. On a CPU, torch draws its masks one by one."""

    def forward(self, sequence: Tensor) -> Tensor:
        if not (self.training and 0 < self.p < 1 and sequence.dim() == 3 and runs_fast(sequence)):
            return super().forward(sequence)
        from harness.layers.kernels.fused_block import run_fused_block

        return run_fused_block(sequence.mT[:, :, :, None], dropout=self.p).squeeze(3).mT
