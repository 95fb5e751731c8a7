"""The base class of jobs, and the parts of a cache key that all jobs share."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cache, cached_property
from pathlib import Path
from typing import Any, ClassVar

import torch

import harness
from harness.data.dataset import Split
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

# The source that each kind of job runs, as glob patterns; a directory stands for all its files.
# Label parsers, data set loading and recipes reach a key only through the values that they give.
_COMMON_SOURCES = (
    "audio",
    "contracts",
    "data/dataset.py",
    "data/seen_audio.py",
    "data/windows",
    "experiment/jobs/base.py",
    "experiment/jobs/features.py",
    "layers",
    "registry",
    "runtime.py",
    "storage/files.py",
    "storage/hashing.py",
)
_DETECTOR_SOURCES = ("decoding.py", "inference/*.py")
_METRIC_SOURCES = (
    "scoring/*.py",
    "scoring/analysis",
    "scoring/metrics",
    "scoring/statistics",
    "tables/events.py",
    "tables/names.py",
    "tables/parsing/limits.py",
)
_SOURCES_BY_KIND = {
    "features": (),
    "label": (*_DETECTOR_SOURCES, "experiment/jobs/pseudo_label.py"),
    "train": (
        *_DETECTOR_SOURCES,
        *_METRIC_SOURCES,
        "data/splits/holdout.py",
        "experiment/jobs/pseudo_label.py",
        "experiment/jobs/train.py",
        "training",
    ),
    "model": (*_DETECTOR_SOURCES, *_METRIC_SOURCES, "experiment/jobs/finalize.py"),
    "score": (*_DETECTOR_SOURCES, *_METRIC_SOURCES, "experiment/jobs/score.py", "scoring/files"),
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
    def get_cache_key_fields(self) -> Mapping[str, Any]:
        """Return the options, data hashes and plugin hashes that determine the job's output."""

    @abstractmethod
    def run(self, context: JobContext, output_directory: Path) -> None:
        """Write the job's output files to `output_directory`."""

    @cached_property
    def cache_key_fields(self) -> dict[str, Any]:
        return {
            **self.get_cache_key_fields(),
            "inputs": [job.key for job in self.inputs],
            "harness": _hash_job_source(self.kind),
            "libraries": get_library_versions(COMPUTE_LIBRARIES),
        }

    @cached_property
    def key(self) -> str:
        return f"{self.kind}-{hash_json(self.cache_key_fields)}"


def list_source_files(*patterns: str) -> list[Path]:
    """List the harness's files that match the glob `patterns`, or are in a directory that does."""
    files = []
    for pattern in patterns:
        for path in PACKAGE_DIRECTORY.glob(pattern):
            files += list_package_files(path) if path.is_dir() else [path]
    return files


def list_job_source_files(kind: str) -> list[Path]:
    """List the harness's source files that the cache key of a job of `kind` covers."""
    return list_source_files(*_COMMON_SOURCES, *_SOURCES_BY_KIND[kind])


@cache
def _hash_job_source(kind: str) -> str:
    return hash_source_files(list_job_source_files(kind))


def hash_split(split: Split) -> str:
    """Hash all that a job reads of `split`, since the code that loads it is in no cache key."""
    details = [(r.group, r.silent, list(map(tuple, r.unmerged_events))) for r in split]
    return hash_json([split.content_hash, details])


@dataclass(frozen=True)
class ModelRef:
    """A saved model in a subdirectory of a job's store entry."""

    job: Job
    subdirectory: str

    def load(self, context: JobContext) -> Detector:
        path = context.store.path(self.job.key) / self.subdirectory
        return load_model(path, context.device, self.job.plugin_files)
