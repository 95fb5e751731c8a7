from torch import nn

from harness.layers import CBAM, AttentionHead

EVENT_PRIOR = 0.06
"""The approximate fraction of frames in which a given class is active."""
SHORT_TRAINING = {"quick_start": True, "dropout": 0.1}
"""Model options at the demo and small scales, in addition to the reduced sizes."""


def prepare_quick_start(model: nn.Module) -> None:
    """Initialize `model` for a short run: output biases at `EVENT_PRIOR`, CBAM gates near 1."""
    for module in model.modules():
        if isinstance(module, AttentionHead):
            module.start_at(EVENT_PRIOR)
        elif isinstance(module, CBAM):
            module.open_gates()
