"""Base classes and data types of the plugin kinds that take part in training.

Metrics are in `harness.scoring`, decoders in `harness.decoding`, and optimisers in
`harness.contracts.optimisers`.

Shapes: B clips, T feature frames, F bins, K = T // stride output frames, C classes.

The harness passes a factory's positional parameters. Its keyword-only parameters are its options.
A factory may define `scale_defaults`, `{scale: {option: value}}`, for other defaults at a scale.
"""

from harness.contracts.augmentations import Augmentation
from harness.contracts.batch import Batch
from harness.contracts.configurators import Configurator, Override
from harness.contracts.encoders import Encoder, embed_aligned
from harness.contracts.ensemblers import Ensembler, Member
from harness.contracts.features import SCORES_SUFFIX, Domain, Features, StandardizedFeatures
from harness.contracts.level import normalize_level
from harness.contracts.losses import Loss, masked_mean
from harness.contracts.model_files import ModelFile, get_model_directory
from harness.contracts.models import Dimensions, Model, Prediction
from harness.contracts.optimisers import NamedParameters, OptimiserConfig, ParamGroupConfig
from harness.contracts.profile import ClassProfile, DatasetProfile, Quantiles
from harness.contracts.trainers import Trainer, Training

__all__ = [
    "SCORES_SUFFIX",
    "Augmentation",
    "Batch",
    "ClassProfile",
    "Configurator",
    "DatasetProfile",
    "Dimensions",
    "Domain",
    "Encoder",
    "Ensembler",
    "Features",
    "Loss",
    "Member",
    "Model",
    "ModelFile",
    "NamedParameters",
    "OptimiserConfig",
    "Override",
    "ParamGroupConfig",
    "Prediction",
    "Quantiles",
    "StandardizedFeatures",
    "Trainer",
    "Training",
    "embed_aligned",
    "get_model_directory",
    "masked_mean",
    "normalize_level",
]
