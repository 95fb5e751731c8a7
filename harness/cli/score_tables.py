"""Prints the results of `score` and `compare`, as tables or as JSON."""

import json
import logging
from collections.abc import Mapping, Sequence
from typing import Any

from harness.errors import format_truncated_list
from harness.evaluation.compare import Comparison
from harness.evaluation.score import SystemScores
from harness.report.count_tables import build_count_rows
from harness.report.terminal import align_columns, escape_text
from harness.scoring.analysis.counts import CountSummary

_MAX_LISTED_CLASSES = 50


def print_results(
    results: Sequence[SystemScores | Comparison], content: list[str] | dict[str, Any]
) -> None:
    """Print `content`, which is tables or a JSON object, and the classes that are in no average."""
    is_json = isinstance(content, dict)
    print(json.dumps(content, indent=2) if is_json else "\n\n".join(content))
    names = sorted({name for result in results for name in result.unlabelled_classes})
    if names:
        listed_names = format_truncated_list(names, _MAX_LISTED_CLASSES)
        footer = f"Without labelled events, so in no macro average: {listed_names}."
        if is_json:
            logging.getLogger(__name__).warning(footer)
        else:
            print(f"\n{escape_text(footer)}")


def serialize_scores(result: SystemScores, per_class: bool) -> dict[str, Any]:
    scores = result.scores
    sections = {
        "intervals": {key: score.interval for key, score in scores.items() if score.interval},
        "per_class": {key: score.per_class for key, score in scores.items() if per_class},
        "counts": result.counts,
    }
    values: dict[str, Any] = {key: score.value for key, score in scores.items()}
    return values | {name: section for name, section in sections.items() if section}


def format_scores(result: SystemScores, per_class: bool) -> list[str]:
    scores = result.scores
    rows = [(key, f"{s.value:.4f}", _format_interval(s.interval)) for key, s in scores.items()]
    title = f"{escape_text(result.name)}\n" if result.name else ""
    tables = [title + align_columns(rows)]
    if per_class:
        tables.append(_format_per_class({key: score.per_class for key, score in scores.items()}))
    return [*tables, *_format_counts(result.counts)]


def serialize_comparison(result: Comparison, per_class: bool) -> dict[str, Any]:
    metrics: dict[str, dict[str, Any]] = {}
    for name, difference in result.differences.items():
        scores = {"a": difference.a, "b": difference.b, "difference": difference.change}
        metrics[name] = {key: score.value for key, score in scores.items()}
        metrics[name]["interval"] = difference.interval
        metrics[name]["run_counts"] = list(map(len, difference.run_values))
        if per_class:
            metrics[name]["per_class"] = {key: score.per_class for key, score in scores.items()}
    content = {"a": result.a, "b": result.b, "metrics": metrics}
    return content | ({"counts": result.counts} if result.counts else {})


def format_comparison(result: Comparison, per_class: bool) -> list[str]:
    changes = {name: difference.change for name, difference in result.differences.items()}
    rows = [("metric", "A", "B", "B - A", "95% interval", "")]
    for name, difference in result.differences.items():
        bounds = difference.interval
        excludes_zero = bounds is not None and (bounds[0] > 0 or bounds[1] < 0)
        values = f"{difference.a.value:.4f}", f"{difference.b.value:.4f}"
        change = f"{changes[name].value:+.4f}", _format_interval(bounds, "+")
        rows.append((name, *values, *change, "excludes 0" if excludes_zero else ""))
    titles = align_columns([[f"A: {result.a}"], [f"B: {result.b}"]])
    tables = [f"{titles}\n{align_columns(rows)}\n{_describe_intervals(result)}".rstrip()]
    if per_class:
        columns = {name: change.per_class for name, change in changes.items()}
        tables.append(f"B - A\n{_format_per_class(columns, '+')}")
    for side, summaries in result.counts.items():
        tables += _format_counts(summaries, f"{side.upper()}: ")
    return tables


def _describe_intervals(result: Comparison) -> str:
    difference = next(iter(result.differences.values()), None)
    if difference is None or difference.interval is None:
        return ""
    counts = dict(zip("AB", map(len, difference.run_values), strict=True))
    single_sides = " and ".join(side for side, count in counts.items() if count == 1)
    if not single_sides:
        return f"The intervals cover test clips, and {counts['A']} and {counts['B']} training runs."
    return (
        f"With one training run of {single_sides}, the intervals omit that variation, which can "
        "exceed the clips'. Run with --seeds 3."
    )


def _format_interval(bounds: tuple[float, float] | None, sign: str = "") -> str:
    return "" if bounds is None else f"[{bounds[0]:{sign}.4f}, {bounds[1]:{sign}.4f}]"


def _format_per_class(columns: Mapping[str, Mapping[str, float]], sign: str = "") -> str:
    """Return a table with a row per class, from `{metric: {class: value}}`."""
    rows = [
        [name, *(f"{c[name]:{sign}.4f}" if name in c else "" for c in columns.values())]
        for name in sorted(set().union(*columns.values()))
    ]
    return align_columns([["class", *columns], *rows])


def _format_counts(summaries: Mapping[str, CountSummary], prefix: str = "") -> list[str]:
    """Return one titled table for each distinct criterion."""
    by_criterion = {summary["criterion"]: summary for summary in summaries.values()}
    return [
        f"{prefix}Matching {criterion}\n{align_columns(build_count_rows(summary))}"
        for criterion, summary in by_criterion.items()
    ]
