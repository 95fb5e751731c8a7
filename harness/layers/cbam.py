"""The convolutional block attention module (Woo et al., 2018)."""

import torch
from torch import Tensor, nn

from harness.layers.convolution import convolve
from harness.layers.dispatch import runs_fast


class CBAM(nn.Module):
    """Attention over channels, then over time and frequency. [B, C, T, F] -> the same."""

    def __init__(self, channels: int, reduction: int = 16, kernel: int = 7) -> None:
        super().__init__()
        if kernel % 2 == 0:
            raise ValueError(f"CBAM's kernel must be odd, not {kernel}")
        units = max(channels // reduction, 4)
        self.channel = nn.Sequential(
            nn.Linear(channels, units), nn.ReLU(), nn.Linear(units, channels)
        )
        self.spatial = nn.Conv2d(2, 1, kernel, padding=kernel // 2)

    @torch.no_grad()
    def open_gates(self) -> None:
        """Initialize both gates to a constant 0.88, since random gates slow early training."""
        for layer, bias in (self.channel[-1], 1.0), (self.spatial, 2.0):  # the first is added twice
            layer.get_parameter("weight").zero_()
            layer.get_parameter("bias").fill_(bias)

    def forward(self, image: Tensor) -> Tensor:
        if runs_fast(image) and self.spatial.weight.dtype == torch.float32:
            from harness.layers.kernels.attention import CBAMAttention

            trainable = [
                p for p in self.parameters() if p.requires_grad and torch.is_grad_enabled()
            ]
            return CBAMAttention.apply(image, self._weigh_channels, self._weigh_pixels, *trainable)
        summary = torch.stack([image.mean((2, 3)), image.amax((2, 3))], dim=1)
        image = image * self._weigh_channels(summary)[:, :, None, None]
        return image * self._weigh_pixels(torch.stack([image.mean(1), image.amax(1)], dim=1))

    def _weigh_channels(self, summary: Tensor) -> Tensor:
        return self.channel(summary).sum(1).sigmoid()

    def _weigh_pixels(self, summary: Tensor) -> Tensor:
        use_kernels = runs_fast(summary)
        return (convolve(self.spatial, summary) if use_kernels else self.spatial(summary)).sigmoid()
