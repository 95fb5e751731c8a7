from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from harness.contracts import Member
from harness.data.dataset import Split
from harness.data.seen_audio import merge_seen_audio
from harness.experiment.jobs.base import Job, JobContext, ModelRef, hash_split
from harness.experiment.jobs.features import FeaturesJob, open_caches
from harness.experiment.jobs.train import SUMMARY_FILENAME, TrainJob
from harness.inference.detector import Detector
from harness.inference.operating_points import SavedCurves
from harness.inference.serialization import save_model
from harness.registry import PluginSpec, Registry
from harness.registry.source_hashing import get_library_versions
from harness.scoring import CountMetric, EventF1, TagF1
from harness.storage.files import read_json, write_json

MODEL_DIRECTORY = "model"
MEMBERS_FILENAME = "members.json"


@dataclass(frozen=True)
class TrainedMember:
    """One trial of a stage's sweep, after its last round."""

    job: TrainJob
    swept: Mapping[str, Any]


def select_members(
    registry: Registry,
    ensembler: PluginSpec | None,
    members: Sequence[TrainedMember],
    scores: Sequence[float],
) -> list[int]:
    candidates = [
        Member(score, member.job.config.holdout.fold, member.swept)
        for member, score in zip(members, scores, strict=True)
    ]
    return registry.build(ensembler).pick(candidates) if ensembler else [0]


@dataclass(frozen=True, eq=False)
class FinalizeJob(Job):
    """Select the ensemble members, fit the decoder and its curves on `select`, and save."""

    kind = "model"
    members: Sequence[TrainedMember]
    ensembler: PluginSpec | None
    decoder: PluginSpec
    select: Split
    caches: Sequence[FeaturesJob]
    metadata: Mapping[str, Any]

    @property
    def inputs(self) -> list[Job]:
        return [*(member.job for member in self.members), *self.caches]

    def get_cache_key_fields(self) -> dict[str, Any]:
        return {
            "swept": [dict(member.swept) for member in self.members],
            "ensembler": self.ensembler and self.registry.get_fingerprint(self.ensembler),
            "decoder": self.registry.get_fingerprint(self.decoder),
            "data": hash_split(self.select),
            "about": dict(self.metadata),
        }

    def list_likely_members(self) -> list[TrainJob]:
        """Return the members selected if all validation scores are equal, for cost estimates."""
        picked = select_members(
            self.registry, self.ensembler, self.members, [0.0] * len(self.members)
        )
        return [self.members[index].job for index in picked]

    def _build_curve_metric(self) -> CountMetric:
        """Return the validation metric if it counts matches, so that its tolerances apply."""
        metric = self.registry.build(self.members[0].job.config.select_metric)
        if isinstance(metric, CountMetric):
            return metric
        return EventF1() if self.select.has_events else TagF1()

    def run(self, context: JobContext, out: Path) -> None:
        summaries = [
            read_json(context.store.path(m.job.key) / SUMMARY_FILENAME) for m in self.members
        ]
        scores = [summary["select_score"] for summary in summaries]
        picked = select_members(self.registry, self.ensembler, self.members, scores)
        member_detectors = [
            ModelRef(self.members[i].job, summaries[i]["best"]).load(context) for i in picked
        ]
        detector = Detector(
            classes=member_detectors[0].classes,
            grid=member_detectors[0].grid,
            networks=[member.networks[0] for member in member_detectors],
            decoder=self.registry.build(self.decoder),
            decoder_spec=self.decoder,
            ensembler=self.registry.build(self.ensembler) if self.ensembler else None,
            ensembler_spec=self.ensembler,
            metadata={**self.metadata, "versions": get_library_versions()},
            seen_audio=merge_seen_audio(*(member.seen_audio for member in member_detectors)),
        )
        caches = open_caches(self.caches, context)
        select_scores = detector.predict_split(self.select, caches)
        detector.decoder.fit(lambda: select_scores)
        detector.curves = SavedCurves.compute(
            select_scores, detector.decoder, self._build_curve_metric()
        )
        save_model(detector, out / MODEL_DIRECTORY)
        members = [
            {"swept": dict(member.swept), "picked": index in picked, **summaries[index]}
            for index, member in enumerate(self.members)
        ]
        write_json(out / MEMBERS_FILENAME, members)
