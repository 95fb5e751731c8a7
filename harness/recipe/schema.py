"""The keys of a recipe, with their types and defaults. docs/recipes.md explains each key."""

from typing import Annotated, Any, Literal

from pydantic import (
    BeforeValidator,
    ConfigDict,
    Field,
    NonNegativeInt,
    PositiveFloat,
    model_validator,
)

from harness.recipe.scales import ScaleName
from harness.runtime import Precision
from harness.storage.yaml_files import StrictModel

MAX_JOBS = 10_000
MAX_SEEDS = 100
MAX_STAGE_DEPTH = 50

# The defaults that depend on other keys or on the data.
DEFAULT_EPOCHS = 200
DEFAULT_STUDENT_EPOCHS = 50
MAX_DEFAULT_WINDOW_SECONDS = 10.0
DEFAULT_EVENT_METRICS = ("event_f1", "psds1", "psds2", "psds1_exact", "psds2_exact")
DEFAULT_TAG_METRICS = ("tag_f1", "tag_map")
"""The first of each tuple is also the default of `select.metric`."""

DEFAULT_DECODER = {"name": "median_filter"}


def _to_plugin_config(value: Any) -> Any:
    value = {"name": value} if isinstance(value, str) else value
    if not isinstance(value, dict) or not isinstance(value.get("name"), str):
        raise ValueError("expected a plugin's name, or `{name: ..., option: value}`.")
    return value


def _to_list(value: Any) -> Any:
    return value if isinstance(value, list) else [value]


def _key_by_name(value: Any) -> Any:
    if not isinstance(value, list):
        return value
    return {_to_plugin_config(item)["name"]: item for item in value}


PluginConfig = Annotated[dict[str, Any], BeforeValidator(_to_plugin_config)]
"""A plugin's name and options."""
PluginConfigs = Annotated[list[PluginConfig], BeforeValidator(_to_list)]
Names = Annotated[list[str], BeforeValidator(_to_list)]
Fraction = Annotated[float, Field(ge=0, lt=1)]
WindowCount = Annotated[int, Field(ge=0, le=4096)]


class PseudoLabelConfig(StrictModel):
    """How a teacher's frame scores become a student's targets."""

    soft: bool = False
    threshold: Fraction = 0.5
    mask_by_tags: bool = False
    decode: bool = False


class TrainingStage(StrictModel):
    """A stage that trains one model, or one for each combination of the values in `sweep`."""

    model: PluginConfig
    trainer: PluginConfig
    loss: PluginConfig = {"name": "bce"}
    augment: PluginConfigs = []
    student_noise: PluginConfigs = []
    teacher_noise: PluginConfigs = []
    features: PluginConfig | None = None
    extra_features: dict[Annotated[str, Field(pattern=r"^[A-Za-z]\w*$")], PluginConfig] = {}
    decoder: PluginConfig | None = None
    epochs: Annotated[float, Field(gt=0, le=1e6)] | None = None
    check_epochs: Annotated[float, Field(gt=0, le=1e6)] | None = None
    batch: dict[Literal["strong", "weak", "unlabeled"], WindowCount] = {
        "strong": 12,
        "weak": 12,
        "unlabeled": 24,
    }
    class_balance: Annotated[float, Field(ge=0, le=1)] = 0.0
    min_gap_frames: Annotated[int, Field(ge=0, le=100)] = 0
    background_noise: Fraction = 0.0
    teacher: str | None = None
    start: str | None = None
    rounds: Annotated[int, Field(ge=0, le=100)] = 1
    pseudo_labels: PseudoLabelConfig = PseudoLabelConfig()
    fold: NonNegativeInt | None = None
    folds: Annotated[int, Field(ge=2)] = 5
    weak_held_out: Fraction = 0.0
    seed: NonNegativeInt = 0
    sweep: dict[str, Annotated[list[Any], Field(min_length=1)]] = {}

    @model_validator(mode="before")
    @classmethod
    def _reset_null_mappings(cls, stage: Any) -> Any:
        """Treat a null mapping as absent, because merging cannot otherwise remove one."""
        if not isinstance(stage, dict):
            return stage
        mappings = ("batch", "extra_features", "pseudo_labels", "sweep")
        return {k: v for k, v in stage.items() if v is not None or k not in mappings}

    @model_validator(mode="after")
    def _validate_combination(self) -> "TrainingStage":
        if self.fold is not None and self.fold >= self.folds:
            raise ValueError(f"fold must be from 0 to {self.folds - 1}, not {self.fold}.")
        if self.teacher is None and (self.rounds != 1 or "pseudo_labels" in self.model_fields_set):
            raise ValueError("`rounds` and `pseudo_labels` require `teacher`.")
        return self


class EnsembleStage(StrictModel):
    """A stage that combines the models of training stages."""

    members: Annotated[Names, Field(min_length=1)]
    exclude: Names = []
    ensembler: PluginConfig
    where: dict[str, Any] = {}
    decoder: PluginConfig | None = None


class RowConfig(StrictModel):
    """One row of the results table."""

    name: str
    stage: str
    where: dict[str, Any] = {}
    decoder: PluginConfig | None = None
    columns: dict[str, bool | int | float | str | None] = {}
    published: dict[str, float] = {}


class SelectionConfig(StrictModel):
    """How checkpoints and ensemble members are scored on `select`, the validation split."""

    metric: PluginConfig | None = None
    decoder: PluginConfig = DEFAULT_DECODER


class RecipeLayer(StrictModel):
    """The keys that are read from each file before the files of `extends` are merged."""

    model_config = ConfigDict(extra="ignore")

    extends: Names = []
    plugins: Names = []
    scale: ScaleName | None = None
    scales: dict[ScaleName, dict[str, Any]] = {}
    stages: dict[str, dict[str, Any] | None] = {}


class Recipe(StrictModel):
    """A complete recipe, with `extends` expanded and all overrides applied."""

    extends: Names = []
    """Always empty once loaded. It is declared so that a misspelling of it gets a suggestion."""
    description: str = ""
    note: str = ""
    plugins: Names = []
    configure: PluginConfig | None = None
    features: PluginConfig = {"name": "log_mel"}
    decoder: PluginConfig = DEFAULT_DECODER
    window_seconds: Annotated[PositiveFloat, Field(le=600)] | None = None
    precision: Precision = "auto"
    compile: bool = False
    seeds: Annotated[int, Field(ge=1, le=MAX_SEEDS)] = 1
    select: SelectionConfig = SelectionConfig()
    metrics: (
        Annotated[dict[str, PluginConfig], BeforeValidator(_key_by_name), Field(min_length=1)]
        | None
    ) = None
    shown: list[str] = []
    resamples: Annotated[int, Field(ge=0, le=100_000)] = 1000
    stages: Annotated[dict[str, dict[str, Any]], Field(min_length=1)]
    """Each is a `TrainingStage`, or an `EnsembleStage` if `is_ensemble_stage` says so."""
    table: list[RowConfig] = []
    published_on: str = "other data"
    scale: ScaleName | None = None
    scales: dict[ScaleName, dict[str, Any]] = {}

    @property
    def rows(self) -> list[RowConfig]:
        return self.table or [RowConfig(name=name, stage=name) for name in self.stages]


def is_ensemble_stage(stage: dict[str, Any]) -> bool:
    return "members" in stage or "ensembler" in stage
