"""The contract of `optimisers` plugins: named parameters to a `torch.optim.Optimizer`."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase
from typing import Annotated, Any

from pydantic import BaseModel, ConfigDict, NonNegativeFloat
from torch import nn

from harness.errors import HarnessError, format_truncated_list
from harness.registry.options import NestedPlugin

OptimiserConfig = Annotated[str | dict[str, Any], NestedPlugin("optimisers")]
"""The type of a trainer option that names an optimiser: `adam`, or `{name: adam, groups: ...}`."""


class ParamGroupConfig(BaseModel):
    """The learning rate and weight decay of the parameters whose names match a pattern."""

    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)

    pattern: str
    """A shell-style pattern for the names of `model.named_parameters()`, such as `blocks.*`."""
    lr_factor: NonNegativeFloat = 1.0
    """Multiplies the trainer's learning rate. With 0, the parameters do not change."""
    weight_decay: NonNegativeFloat | None = None
    """Replaces the trainer's weight decay, unless it is None."""


@dataclass(frozen=True)
class NamedParameters:
    """What an optimiser is built for: the one positional parameter of its factory."""

    parameters: Mapping[str, nn.Parameter]
    """The model's trainable parameters, by name."""
    lr: float
    """The trainer's peak learning rate."""
    weight_decay: float
    """The trainer's weight decay."""

    def build_param_groups(self, groups: Sequence[ParamGroupConfig] = ()) -> list[dict[str, Any]]:
        """Return parameter groups in the form that every `torch.optim.Optimizer` accepts.

        Each parameter joins the first of `groups` whose pattern matches its name, or else a last
        group with the trainer's values. A group holds `params` as (name, parameter) pairs, `lr`,
        `weight_decay`, and the `lr_factor` by which a trainer multiplies its scheduled rate.
        """
        remaining = dict(self.parameters)
        param_groups = []
        for group in groups:
            names = [name for name in remaining if fnmatchcase(name, group.pattern)]
            if not names:
                raise HarnessError(
                    f"The optimiser's group pattern '{group.pattern}' matches no parameter that is "
                    f"not in an earlier group. Parameter names: {format_truncated_list(remaining)}."
                )
            matches = {name: remaining.pop(name) for name in names}
            param_groups.append(self._build_param_group(matches, group))
        if remaining:
            param_groups.append(self._build_param_group(remaining, ParamGroupConfig(pattern="*")))
        return param_groups

    def _build_param_group(
        self, parameters: Mapping[str, nn.Parameter], group: ParamGroupConfig
    ) -> dict[str, Any]:
        weight_decay = self.weight_decay if group.weight_decay is None else group.weight_decay
        return {
            "params": list(parameters.items()),
            "lr": self.lr * group.lr_factor,
            "lr_factor": group.lr_factor,
            "weight_decay": weight_decay,
        }
