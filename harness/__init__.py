"""Sound event detection from recipes and plugins.

Names load on first use, so that scoring never imports torch.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from harness.contracts import (
        Augmentation,
        Batch,
        ClassProfile,
        Configurator,
        DatasetProfile,
        Dimensions,
        Ensembler,
        Features,
        Loss,
        Member,
        Model,
        NamedParameters,
        OptimiserConfig,
        Override,
        ParamGroupConfig,
        Prediction,
        Quantiles,
        Trainer,
        Training,
        masked_mean,
    )
    from harness.decoding import Decoder, LabelledScores, RawScores
    from harness.errors import HarnessError
    from harness.experiment.runner import run
    from harness.inference.loading import load_model
    from harness.registry.hookspecs import hookimpl
    from harness.registry.options import InheritedOptions

__all__ = [
    "Augmentation",
    "Batch",
    "ClassProfile",
    "Configurator",
    "DatasetProfile",
    "Decoder",
    "Dimensions",
    "Ensembler",
    "Features",
    "HarnessError",
    "InheritedOptions",
    "LabelledScores",
    "Loss",
    "Member",
    "Model",
    "NamedParameters",
    "OptimiserConfig",
    "Override",
    "ParamGroupConfig",
    "Prediction",
    "Quantiles",
    "RawScores",
    "Trainer",
    "Training",
    "hookimpl",
    "load_model",
    "masked_mean",
    "run",
]

_PUBLIC_MODULES = ("contracts", "decoding", "layers", "runtime", "scoring", "tables", "testing")
_DEFINING_MODULES = {
    "Decoder": "decoding",
    "HarnessError": "errors",
    "LabelledScores": "decoding",
    "InheritedOptions": "registry.options",
    "RawScores": "decoding",
    "hookimpl": "registry.hookspecs",
    "load_model": "inference.loading",
    "run": "experiment.runner",
}


def __dir__() -> list[str]:
    return [*__all__, *_PUBLIC_MODULES]


def __getattr__(name: str) -> Any:
    if name in _PUBLIC_MODULES:
        return import_module(f"harness.{name}")
    if name not in __all__:
        raise AttributeError(f"module 'harness' has no attribute '{name}'")
    return getattr(import_module(f"harness.{_DEFINING_MODULES.get(name, 'contracts')}"), name)
