"""The batch that augmentations, losses and trainers receive."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, fields, replace
from typing import Any, Self

import torch
from torch import Tensor


@dataclass(frozen=True)
class Batch:
    """A batch of clips with their targets. Unknown targets are zero, and are masked out."""

    features: Tensor
    """Float32 [B, T, F] main features."""
    frames: Tensor
    """Float32 [B, K, C] frame targets, from 0 to 1."""
    tags: Tensor
    """Float32 [B, C] clip targets, from 0 to 1."""
    has_frames: Tensor
    """Bool [B]. True where the clip has frame targets, from strong labels or from a teacher."""
    has_tags: Tensor
    """Bool [B]. True where the clip is weakly labelled."""
    is_pseudo: Tensor
    """Bool [B]. True where the frame targets are a teacher's pseudo-labels."""
    valid: Tensor
    """Bool [B, K]. True where the frame holds audio, and false on padding."""
    annotated: Tensor
    """Bool [B, C]. True where the class was annotated for the clip; the rest is in no loss."""
    extras: Mapping[str, Tensor] = field(default_factory=dict)
    """The stage's `extra_features` by name, each [B, K, bins] on the output frames."""
    teacher_view: "Batch | None" = None
    """The teacher's input, if the stage has `student_noise` or `teacher_noise`."""
    unknown: Tensor = field(default_factory=lambda: torch.empty(0))
    """Bool [B, K, C]. True where the annotator marked a sound but could not name it. These targets
    are in no loss. If it is omitted, it is all false."""

    def __post_init__(self) -> None:
        if self.unknown.shape == (0,):
            object.__setattr__(self, "unknown", torch.zeros_like(self.frames, dtype=torch.bool))
        elif self.unknown.shape != self.frames.shape:
            raise ValueError(
                f"Batch.unknown has shape {tuple(self.unknown.shape)}, but Batch.frames has "
                f"{tuple(self.frames.shape)}. Transform `unknown` together with `frames`."
            )

    @property
    def stride(self) -> int:
        """The number of feature frames in one output frame."""
        return self.features.shape[1] // self.frames.shape[1]

    @property
    def frame_mask(self) -> Tensor:
        """Bool [B, K, C]. True where a frame target belongs in the loss."""
        has_target = self.has_frames[:, None] & self.valid
        return has_target[:, :, None] & self.annotated[:, None, :] & ~self.unknown

    @property
    def tag_mask(self) -> Tensor:
        """Bool [B, C]. True where a clip target belongs in the loss."""
        return self.has_tags[:, None] & self.annotated

    def replace(self, **changes: Any) -> Self:
        """Return a copy whose fields named in `changes` have those values."""
        return replace(self, **changes)

    def map(self, function: Callable[..., Tensor], *others: "Batch") -> Self:
        """Return a batch of `function` applied to each tensor and its counterparts in `others`."""
        batches: tuple[Batch, ...] = (self, *others)
        names = [f.name for f in fields(self) if f.name not in ("extras", "teacher_view")]
        return self.replace(
            **{name: function(*(getattr(batch, name) for batch in batches)) for name in names},
            extras={name: function(*(b.extras[name] for b in batches)) for name in self.extras},
        )
