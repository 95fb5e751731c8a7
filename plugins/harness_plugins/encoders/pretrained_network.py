"""The base class and the shared layers of the networks that are ported to PyTorch."""

from abc import ABC, abstractmethod
from collections.abc import Iterable
from threading import Lock

import torch
from torch import Tensor, nn

_WEIGHTS_LOCK = Lock()  # features are extracted in several threads


class PretrainedNetwork(nn.Module, ABC):
    """A network that loads its published weights on first use, unless a state was loaded before.

    A saved model therefore never needs the published file.
    """

    def __init__(self) -> None:
        super().__init__()
        self.has_weights = False
        self.register_state_dict_pre_hook(PretrainedNetwork.ensure_weights)
        self.register_load_state_dict_post_hook(PretrainedNetwork._mark_weights_loaded)

    @abstractmethod
    def read_weights(self) -> Iterable[Tensor]:
        """Return the published values, in the order of `parameters()`."""

    def _mark_weights_loaded(self, *_: object) -> None:
        self.has_weights = True

    @torch.no_grad()
    def ensure_weights(self, *_: object) -> None:
        """Load the published weights if the network has none yet."""
        with _WEIGHTS_LOCK:
            if not self.has_weights:
                for parameter, value in zip(self.parameters(), self.read_weights(), strict=True):
                    parameter.copy_(value.reshape(parameter.shape))
                self.has_weights = True


class SqueezeExcitation(nn.Sequential):
    """Scales each channel by a function of the channels' means over the whole input."""

    def __init__(self, channels: int, squeezed: int, activation: nn.Module) -> None:
        super().__init__(nn.Linear(channels, squeezed), activation, nn.Linear(squeezed, channels))

    def forward(self, image: Tensor) -> Tensor:
        means = image.permute(0, 2, 3, 1).flatten(1, 2).mean(dim=1)
        return image * super().forward(means).sigmoid()[:, :, None, None]


def interpolate_frames(values: Tensor, positions: Tensor) -> Tensor:
    """Return `values` [B, frames, channels] at the fractional frame indices `positions`."""
    last_index = values.shape[1] - 1
    positions = positions.clamp(0, last_index)
    before = positions.long()
    after = (before + 1).clamp(max=last_index)
    weights = (positions - before)[:, None].to(values.dtype)
    return torch.lerp(values[:, before], values[:, after], weights)
