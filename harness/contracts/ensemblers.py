"""The contract of `ensemblers` plugins."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from torch import Tensor


@dataclass(frozen=True)
class Member:
    """A trained model that an ensembler may pick."""

    select_score: float
    """Its score on `select`, the validation split. Higher is better."""
    fold: int | None
    """The cross-validation fold that it held out, if any."""
    swept: Mapping[str, Any]
    """Its value for each key of the stage's `sweep`."""


class Ensembler(ABC):
    """Selects the members of an ensemble, and combines their outputs."""

    @abstractmethod
    def pick(self, members: Sequence[Member]) -> list[int]:
        """Return the indices in `members` of the models that form the ensemble."""

    def combine(self, probabilities: Tensor) -> Tensor:
        """Reduce the first axis of `probabilities` [members, ...]. It runs before decoding."""
        return probabilities.mean(dim=0)
