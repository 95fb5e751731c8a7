"""Collect a completed plan into the content of results.json. Rows contain no timings."""

import re
from collections.abc import Sequence
from dataclasses import asdict, dataclass, field
from pathlib import Path
from statistics import stdev
from typing import Any

import numpy as np

from harness.errors import format_truncated_list
from harness.experiment.job_graph import RowPlan
from harness.experiment.jobs.base import Job
from harness.experiment.jobs.finalize import MEMBERS_FILENAME, MODEL_DIRECTORY, FinalizeJob
from harness.experiment.jobs.score import (
    COUNTS_FILENAME,
    SCORED_FILENAME,
    SCORES_FILENAME,
    ScoreJob,
)
from harness.experiment.jobs.train import TrainJob
from harness.experiment.plan import Plan, collect_dependencies
from harness.registry import PluginSpec
from harness.report.verdict_tables import get_clip_origins
from harness.scoring import Score, mean_score
from harness.scoring.analysis.counts import average_summaries
from harness.scoring.files.run_directory import RESULTS_FORMAT
from harness.storage.files import read_json

_MAX_SLUG_LENGTH = 60
_MAX_LISTED_NAMES = 50


@dataclass(frozen=True)
class Results:
    """The content of results.json, and the store's path for each file that it names."""

    content: dict[str, Any] = field(default_factory=dict)
    model_files: dict[str, Path] = field(default_factory=dict)
    scored_files: dict[str, Path] = field(default_factory=dict)


def list_caveats(plan: Plan) -> list[str]:
    """Return the sentences that accompany every table."""
    caveats = []
    if plan.data.is_demo:
        caveats.append("Demo data: generated sounds. These scores say nothing about real audio.")
    else:
        caveats.append(f"Data: {plan.data.name}.")
    caveats.append(f"Scale: {plan.scale}.")
    if plan.request.max_steps:
        caveats.append(f"Every training was cut to {plan.request.max_steps} steps.")
    for split in plan.data.tests.values():
        if split.missing:
            total_count = len(split) + len(split.missing)
            percentage = int(1000 * len(split) / total_count) / 10
            caveats.append(
                f"Partial test set: {split.name} has {len(split)} of {total_count} clips "
                f"({percentage}%)."
            )
        unlabelled_classes = sorted(set(plan.data.classes) - split.classes)
        if unlabelled_classes:
            caveats.append(
                f"Classes without labels in {split.name}, so not in its averages: "
                f"{format_truncated_list(unlabelled_classes, _MAX_LISTED_NAMES)}."
            )
    return [*caveats, *plan.resolution_warnings]


def collect_results(plan: Plan, *, confidential: bool = False) -> Results:
    """Read the results of `plan` from its store. `confidential` omits what names files or sites."""
    results = Results()
    rows = [_collect_row(plan, row, number, results) for number, row in enumerate(plan.rows, 1)]
    data, recipe = plan.data, plan.recipe
    results.content.update(
        {
            "format": RESULTS_FORMAT,
            "recipe": plan.name,
            "description": recipe.description,
            "note": recipe.note,
            "scale": plan.scale,
            "max_steps": plan.request.max_steps,
            "demo_data": data.is_demo,
            "confidential": confidential,
            "caveats": list_caveats(plan),
            "seeds": list(plan.seeds),
            "metrics": {
                key: spec.to_json() for key, spec in plan.resolver.resolve_metrics().items()
            },
            "shown": recipe.shown,
            "lower_is_better": [
                key
                for key, spec in plan.resolver.resolve_metrics().items()
                if getattr(plan.resolver.registry.build(spec), "lower_is_better", False)
            ],
            "published_on": recipe.published_on,
            "rows": rows,
            "data": {
                "name": data.name,
                "fingerprint": data.fingerprint,
                "classes": list(data.classes),
                "tests": list(data.tests),
                "splits": {
                    split.name: {
                        "clips": len(split),
                        "missing": len(split.missing),
                        "hours": round(sum(split.durations) / 3600, 4),
                    }
                    for split in data.splits
                },
                "clip_origins": {
                    name: get_clip_origins(split)
                    for name, split in data.tests.items()
                    if not confidential
                },
                "notes": [] if confidential else list(data.notes),
            },
            "configuration": [asdict(choice) for choice in plan.choices],
            "profile": asdict(plan.profile),
            "versions": _merge_versions(rows),
            "resolved_recipe": recipe.model_dump(mode="json", exclude={"scales", "extends"}),
        }
    )
    return results


def _collect_row(plan: Plan, row: RowPlan, number: int, results: Results) -> dict[str, Any]:
    """Return one entry of `rows`, and add the files that it names to `results`."""
    # Only the letters and digits of a row's name become part of a path.
    words = re.findall(r"[a-z0-9]+", row.row.name.lower())
    slug = "-".join([str(number), *words])[:_MAX_SLUG_LENGTH]
    first_test, *other_tests = row.scores
    jobs_by_seed = row.scores[first_test]
    models = [job.model for seed_jobs in jobs_by_seed for job in seed_jobs]
    stems = [slug] if len(models) == 1 else [f"{slug}-{index}" for index in range(len(models))]
    directories = [f"models/{stem}" for stem in stems]
    for directory, model in zip(directories, models, strict=True):
        for path in sorted((plan.store.path(model.key) / MODEL_DIRECTORY).iterdir()):
            results.model_files[f"{directory}/{path.name}"] = path
    tests = {}
    for test, jobs in row.scores.items():
        names = [f"scored/{stem}.{test}.npz" for stem in stems]
        paths = [plan.store.path(job.key) / SCORED_FILENAME for seed in jobs for job in seed]
        results.scored_files.update(zip(names, paths, strict=True))
        tests[test] = {**_collect_scores(plan, jobs), "scored": names}
    return {
        "name": row.row.name,
        **tests[first_test],
        # With several seeds, the first seed's: taking the best would select on the test set.
        "model": directories[0] if len(jobs_by_seed[0]) == 1 else None,
        "models": directories,
        "columns": row.row.columns,
        "published": row.row.published,
        "external_data": _uses_external_data(plan, models[0]),
        "decoder": models[0].decoder.to_json(),
        "tests": {test: tests[test] for test in other_tests},
        "trainings": [_collect_trainings(plan, model) for model in models],
        "versions": [
            {
                "model": plan.store.get_versions(job.model.key),
                "score": plan.store.get_versions(job.key),
            }
            for seed_jobs in jobs_by_seed
            for job in seed_jobs
        ],
    }


def _collect_trainings(plan: Plan, model: FinalizeJob) -> list[dict[str, Any]]:
    summaries = read_json(plan.store.path(model.key) / MEMBERS_FILENAME)
    pairs = zip(model.members, summaries, strict=True)
    return [{"label": member.job.display_name, **summary} for member, summary in pairs]


def _collect_scores(plan: Plan, jobs_by_seed: Sequence[Sequence[ScoreJob]]) -> dict[str, Any]:
    """Average over each seed's jobs (the folds of a sweep), and then over the seeds."""

    def read_files(name: str) -> list[list[Any]]:
        return [[read_json(plan.store.path(j.key) / name) for j in jobs] for jobs in jobs_by_seed]

    saved_scores = read_files(SCORES_FILENAME)
    seed_scores = {
        key: [mean_score([_load_score(**fold[key]) for fold in seed]) for seed in saved_scores]
        for key in saved_scores[0][0]
    }
    means = {key: mean_score(scores) for key, scores in seed_scores.items()}
    seed_values = {key: [score.value for score in scores] for key, scores in seed_scores.items()}
    return {
        **{key: score.value for key, score in means.items()},
        "intervals": {key: list(s.interval) for key, s in means.items() if s.interval},
        "per_class": {key: score.per_class for key, score in means.items()},
        "counts": average_summaries(list(map(average_summaries, read_files(COUNTS_FILENAME)))),
        "per_seed": seed_values,
        "spread": {key: stdev(values) for key, values in seed_values.items() if len(values) > 1},
    }


def _load_score(value: float, per_class: dict[str, float], samples: list[float] | None) -> Score:
    return Score(value, per_class, None if samples is None else np.array(samples))


def _merge_versions(rows: Sequence[dict[str, Any]]) -> dict[str, str]:
    """Return each library's version; several, joined by commas, if the rows' jobs differ in it."""
    records = [record for row in rows for jobs in row["versions"] for record in jobs.values()]
    records += [run["versions"] for row in rows for model in row["trainings"] for run in model]
    versions: dict[str, set[str]] = {}
    for record in records:
        for library, version in record.items():
            versions.setdefault(library, set()).add(version)
    return {library: ", ".join(sorted(values)) for library, values in versions.items()}


def _uses_external_data(plan: Plan, model: FinalizeJob) -> bool:
    """Return whether `model` or a teacher starts from saved weights or has such a plugin."""
    jobs = collect_dependencies([model], skip=set())
    if any(isinstance(job, TrainJob) and isinstance(job.start, Path) for job in jobs):
        return True
    registry = model.registry
    specs = [spec for job in jobs for spec in _list_plugin_specs(job)]
    specs += [nested for spec in specs for nested in registry.get_nested_specs(spec)]
    factories = [registry.get_factory(spec.kind, spec.name) for spec in specs]
    if plan.recipe.configure:
        factories.append(registry.get_factory("configurators", plan.recipe.configure["name"]))
    return any(getattr(factory, "external_data", False) for factory in factories)


def _list_plugin_specs(job: Job) -> list[PluginSpec]:
    """Return the plugins that `job` itself runs."""
    if isinstance(job, FinalizeJob):
        return [job.decoder, *filter(None, [job.ensembler])]
    if not isinstance(job, TrainJob):
        return []
    config = job.config
    augmentations = [spec for specs in config.augment.values() for spec in specs]
    selection = config.select_metric, config.select_decoder
    return [*config.model_config.specs, config.trainer, config.loss, *augmentations, *selection]
