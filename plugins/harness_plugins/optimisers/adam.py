import torch

from harness import NamedParameters, ParamGroupConfig


def build_adam(
    parameters: NamedParameters, *, groups: tuple[ParamGroupConfig, ...] = ()
) -> torch.optim.Optimizer:
    """Adam with decoupled weight decay (AdamW)."""
    return torch.optim.AdamW(parameters.build_param_groups(groups), fused=True)
