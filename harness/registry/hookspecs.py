"""The registration hooks. Each runs once and returns `{name: factory}`.

A factory is a class, a function, or the string `"module:attribute"`, imported on first use.
"""

from collections.abc import Callable, Mapping
from typing import Any

import pluggy

PROJECT = "sed_harness"
"""Also the entry-point group."""

Factories = Mapping[str, Callable[..., Any] | str]

hookimpl = pluggy.HookimplMarker(PROJECT)
hookspec = pluggy.HookspecMarker(PROJECT)

KINDS = (
    "features",
    "models",
    "losses",
    "trainers",
    "optimisers",
    "augmentations",
    "ensemblers",
    "decoders",
    "metrics",
    "configurators",
    "detectors",
    "label_formats",
)


@hookspec
def register_features() -> Factories | None:
    """`factory(**options) -> harness.Features`"""


@hookspec
def register_models() -> Factories | None:
    """`factory(dimensions, **options) -> harness.Model`"""


@hookspec
def register_losses() -> Factories | None:
    """`factory(**options) -> harness.Loss`"""


@hookspec
def register_trainers() -> Factories | None:
    """`factory(training, **options) -> harness.Trainer`"""


@hookspec
def register_optimisers() -> Factories | None:
    """`factory(named_parameters, **options) -> torch.optim.Optimizer`"""


@hookspec
def register_augmentations() -> Factories | None:
    """`factory(**options) -> harness.Augmentation`"""


@hookspec
def register_ensemblers() -> Factories | None:
    """`factory(**options) -> harness.Ensembler`"""


@hookspec
def register_decoders() -> Factories | None:
    """`factory(**options) -> harness.Decoder`"""


@hookspec
def register_metrics() -> Factories | None:
    """`factory(**options) -> harness.scoring.Metric`"""


@hookspec
def register_configurators() -> Factories | None:
    """`factory(**options) -> harness.Configurator`"""


@hookspec
def register_detectors() -> Factories | None:
    """`factory() -> dict`: the content of a `model.json` whose plugins load their own weights."""


@hookspec
def register_label_formats() -> Factories | None:
    """`factory() -> harness.tables.LabelFormat`"""
