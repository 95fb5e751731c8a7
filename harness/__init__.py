"""Sound event detection from recipes and plugins.

Names load on first use, so that scoring never imports torch.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from harness.commands.datasets import check_dataset, init_dataset, synthesize_dataset
    from harness.commands.export import export
    from harness.commands.plugins import list_plugins
    from harness.commands.predict import predict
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
    from harness.evaluation.compare import compare
    from harness.evaluation.score import score
    from harness.experiment.runner import plan, run
    from harness.experiment.store_usage import manage_store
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
    "check_dataset",
    "compare",
    "export",
    "hookimpl",
    "init_dataset",
    "list_plugins",
    "load_model",
    "manage_store",
    "masked_mean",
    "plan",
    "predict",
    "run",
    "score",
    "synthesize_dataset",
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
    "plan": "experiment.runner",
    "manage_store": "experiment.store_usage",
    "compare": "evaluation.compare",
    "score": "evaluation.score",
    "predict": "commands.predict",
    "export": "commands.export",
    "list_plugins": "commands.plugins",
    "init_dataset": "commands.datasets",
    "check_dataset": "commands.datasets",
    "synthesize_dataset": "commands.datasets",
}


def __dir__() -> list[str]:
    return [*__all__, *_PUBLIC_MODULES]


def __getattr__(name: str) -> Any:
    if name in _PUBLIC_MODULES:
        return import_module(f"harness.{name}")
    if name not in __all__:
        raise AttributeError(f"module 'harness' has no attribute '{name}'")
    return getattr(import_module(f"harness.{_DEFINING_MODULES.get(name, 'contracts')}"), name)
