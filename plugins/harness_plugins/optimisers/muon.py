"""Muon (Jordan et al., 2024). `torch.optim.Muon` does not accept convolution kernels."""

from collections import defaultdict
from fnmatch import fnmatchcase
from typing import Any, cast

import torch
from torch import Tensor

from harness import NamedParameters, ParamGroupConfig

MOMENTUM = 0.9
UPDATE_RMS = 0.2
"""The typical root mean square of Adam's updates, so that one learning rate serves both."""
MIN_MATRIX_SIZE = 8
NEWTON_SCHULZ_STEPS = 5


def orthogonalize(matrices: Tensor) -> Tensor:
    """Move the singular values of `matrices` [N, rows, columns] near 1, by Newton-Schulz."""
    if matrices.shape[1] > matrices.shape[2]:
        return orthogonalize(matrices.mT).mT
    matrices = matrices / (torch.linalg.matrix_norm(matrices, keepdim=True) + 1e-12)
    for _ in range(NEWTON_SCHULZ_STEPS):
        gram = matrices @ matrices.mT
        polynomial = gram.baddbmm(gram, gram, beta=-4.775, alpha=2.0315)
        matrices = matrices.baddbmm(polynomial, matrices, beta=3.4445)
    return matrices


class Muon(torch.optim.AdamW):
    """Orthogonalized Nesterov momentum for hidden weight matrices, and AdamW for the rest.

    A parameter gets Muon's update if its first two dimensions are both at least 8 and its name
    matches none of `adam_patterns`, which by default select the classifier heads.
    """

    def __init__(
        self,
        parameters: NamedParameters,
        *,
        groups: tuple[ParamGroupConfig, ...] = (),
        adam_patterns: tuple[str, ...] = ("head.*", "*[._]head.*"),
    ) -> None:
        super().__init__(parameters.build_param_groups(groups), fused=True)
        self.matrices = {
            parameter
            for name, parameter in parameters.parameters.items()
            if parameter.dim() > 1
            and min(parameter.shape[:2]) >= MIN_MATRIX_SIZE
            and not any(fnmatchcase(name, pattern) for pattern in adam_patterns)
        }

    @torch.no_grad()
    def step(self, closure: Any = None) -> Any:
        for group in self.param_groups:
            weights_by_shape = defaultdict(list)
            for weight in group["params"]:
                if weight in self.matrices and weight.grad is not None:
                    weights_by_shape[weight.shape].append(weight)
            for weights in weights_by_shape.values():
                directions = torch.stack([self._consume_gradient(weight) for weight in weights])
                step_size = group["lr"] * UPDATE_RMS * max(directions.shape[1:]) ** 0.5
                for weight, update in zip(weights, orthogonalize(directions), strict=True):
                    weight.mul_(1 - group["lr"] * group["weight_decay"])
                    weight.sub_(update.view(weight.shape), alpha=step_size)
        return super().step()

    def _consume_gradient(self, weight: Tensor) -> Tensor:
        """Update the momentum of `weight`, and return its Nesterov direction as a matrix."""
        state, grad = self.state[weight], cast(Tensor, weight.grad)
        weight.grad = None  # AdamW skips parameters without a gradient
        if not state:
            state["step"] = torch.zeros(())  # AdamW.load_state_dict requires this key
            state["momentum"] = torch.zeros_like(weight)
        return grad.lerp(state["momentum"].lerp_(grad, 1 - MOMENTUM), MOMENTUM).flatten(1)
