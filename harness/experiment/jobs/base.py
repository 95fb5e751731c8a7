"""The base class of jobs, and the parts of a cache key that all jobs share."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cache, cached_property
from pathlib import Path
from typing import Any, ClassVar

import torch

import harness
from harness.experiment.store import Store
from harness.inference.detector import Detector
from harness.inference.serialization import load_model
from harness.registry import PluginSource, Registry
from harness.registry.source_hashing import (
    COMPUTE_LIBRARIES,
    get_library_versions,
    hash_source_files,
    list_package_files,
)
from harness.storage.hashing import hash_json
from harness.training.loop import ProgressCallback

PACKAGE_DIRECTORY = Path(harness.__file__).parent

# Cache keys cover every module of the package that is not listed here, so that a new one counts.
# These plan, schedule and present jobs. What they decide reaches a key through `Job.settings`.
_ORCHESTRATION_MODULES = (
    "__main__",
    "cli",
    "experiment",
    "formatting",
    "recipe",
    "report",
    "testing",
)
_UNUSED_MODULES_BY_KIND = {
    "features": ("decoding", "inference", "scoring", "tables", "training"),
    "label": ("training",),
    "model": ("training",),
    "score": ("training",),
}


@dataclass(frozen=True)
class JobContext:
    """The environment that a job runs in. It is not part of the job's cache key."""

    store: Store
    device: torch.device
    report: ProgressCallback


@dataclass(frozen=True, eq=False)
class Job(ABC):
    kind: ClassVar[str]
    display_name: str
    plugin_files: tuple[PluginSource, ...] = field(kw_only=True)

    @property
    def registry(self) -> Registry:
        return Registry.discover(self.plugin_files)

    @property
    @abstractmethod
    def inputs(self) -> list["Job"]:
        """The jobs whose store entries `run` reads."""

    @abstractmethod
    def settings(self) -> Mapping[str, Any]:
        """Return the options, data hashes and plugin hashes that determine the job's output."""

    @abstractmethod
    def run(self, context: JobContext, output_directory: Path) -> None:
        """Write the job's output files to `output_directory`."""

    @cached_property
    def cache_key_fields(self) -> dict[str, Any]:
        return {
            **self.settings(),
            "inputs": [job.key for job in self.inputs],
            "harness": _hash_job_source(type(self)),
            "libraries": get_library_versions(COMPUTE_LIBRARIES),
        }

    @cached_property
    def key(self) -> str:
        return f"{self.kind}-{hash_json(self.cache_key_fields)}"


def list_job_source_files(job_type: type[Job]) -> list[Path]:
    """List the harness's source files that the cache key of a `job_type` covers."""
    excluded = {*_ORCHESTRATION_MODULES, *_UNUSED_MODULES_BY_KIND.get(job_type.kind, ())}
    paths = [
        path
        for path in list_package_files(PACKAGE_DIRECTORY)
        if path.relative_to(PACKAGE_DIRECTORY).parts[0].removesuffix(".py") not in excluded
    ]
    # A job also runs the functions with which its inputs' modules read their store entries.
    job_modules = {"base", "features", job_type.__module__.rpartition(".")[2]}
    if job_type.kind == "train":
        job_modules.add("pseudo_label")
    return [*paths, *(Path(__file__).with_name(f"{name}.py") for name in job_modules)]


@cache
def _hash_job_source(job_type: type[Job]) -> str:
    return hash_source_files(list_job_source_files(job_type))


@dataclass(frozen=True)
class ModelRef:
    """A saved model in a subdirectory of a job's store entry."""

    job: Job
    subdirectory: str

    def load(self, context: JobContext) -> Detector:
        path = context.store.path(self.job.key) / self.subdirectory
        return load_model(path, context.device, self.job.plugin_files)
