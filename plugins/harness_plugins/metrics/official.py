"""sed_eval, psds_eval and sed_scores_eval as metrics, with the options of the built-in ones.

They give no intervals, and do not apply to a truth whose clips were annotated only in part.
"""

import warnings
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, replace
from importlib import import_module
from statistics import fmean
from typing import Any, ClassVar

import numpy as np

from harness import HarnessError, scoring
from harness.scoring import Events, Output, Score, Truth, Weights


class _OfficialMetric:
    """Mixin that scores with an official tool. List it before the built-in metric in the bases."""

    package: ClassVar[str]

    def __post_init__(self) -> None:
        super().__post_init__()  # type: ignore[misc]
        # A missing tool should stop a run at its start, not after its training.
        with self._import_tool():
            pass

    def applies(self, truth: Truth, output: Output) -> bool:
        is_complete = bool(truth.counted.all()) and truth.unknown is None
        return is_complete and super().applies(truth, output)  # type: ignore[misc]

    def score(self, truth: Truth, output: Output, weights: Weights) -> Score:
        with self._import_tool() as tool:
            try:
                return self._call_tool(tool, truth, output)
            except (ValueError, AssertionError, LookupError, TypeError, AttributeError) as error:
                raise HarnessError(
                    f"{self.package} failed: {error!r}. It needs the versions of NumPy and pandas "
                    "that sed-harness[official] installs, and rejects some valid inputs."
                ) from error

    def _call_tool(self, tool: Any, truth: Truth, output: Output) -> Score:
        raise NotImplementedError

    @contextmanager
    def _import_tool(self) -> Iterator[Any]:
        with warnings.catch_warnings():
            # They warn of their own use of deprecated pandas and setuptools, many times a call.
            warnings.simplefilter("ignore")
            try:
                tool = import_module(self.package)
            except ImportError as error:
                raise HarnessError(
                    f"This metric calls {self.package}, which cannot be imported ({error}). "
                    "Install it with: pip install 'sed-harness[official]'"
                ) from None
            yield tool


def _list_labelled_classes(truth: Truth) -> list[str]:
    return [truth.classes[label] for label in np.unique(truth.events.label)]


def _average_classes(truth: Truth, per_class: Mapping[str, float]) -> Score:
    """Average over the labelled classes. A tool's NaN (no detections) counts as 0."""
    values = {name: float(np.nan_to_num(per_class[name])) for name in _list_labelled_classes(truth)}
    return Score(fmean(values.values()) if values else 0.0, values)


def _score_with_sed_eval(
    metrics: Any, truth: Truth, output: Output, key: str, average: str
) -> Score:
    def iterate_event_lists(events: Events) -> Iterator[list[dict[str, object]]]:
        for clip in events.by_clip().values():
            yield [dict(zip(("onset", "offset", "event_label"), e, strict=True)) for e in clip]

    for reference, estimated in zip(
        iterate_event_lists(truth.events), iterate_event_lists(output.events), strict=True
    ):
        metrics.evaluate(reference, estimated)
    section = key if key == "error_rate" else "f_measure"
    by_class = metrics.results_class_wise_metrics()
    macro = _average_classes(
        truth, {name: results[section][key] for name, results in by_class.items()}
    )
    if average == "macro":
        return macro
    return replace(
        macro, value=float(np.nan_to_num(metrics.results_overall_metrics()[section][key]))
    )


@dataclass(frozen=True, kw_only=True)
class SedEvalEventF1(_OfficialMetric, scoring.EventF1):
    """`event_f1`, by sed_eval."""

    package = "sed_eval"
    result_key: ClassVar[str] = "f_measure"

    def _call_tool(self, tool: Any, truth: Truth, output: Output) -> Score:
        metrics = tool.sound_event.EventBasedMetrics(
            list(truth.classes),
            evaluate_onset=self.match != "offset",
            evaluate_offset=self.match != "onset",
            t_collar=float(self.collar),
            percentage_of_length=float(self.offset_fraction),
        )
        return _score_with_sed_eval(metrics, truth, output, self.result_key, self.average)


@dataclass(frozen=True, kw_only=True)
class SedEvalEventPrecision(SedEvalEventF1):
    """`event_precision`, by sed_eval."""

    result_key = "precision"


@dataclass(frozen=True, kw_only=True)
class SedEvalEventRecall(SedEvalEventF1):
    """`event_recall`, by sed_eval."""

    result_key = "recall"


@dataclass(frozen=True, kw_only=True)
class SedEvalEventErrorRate(SedEvalEventF1):
    """`event_error_rate`, by sed_eval."""

    result_key = "error_rate"


@dataclass(frozen=True, kw_only=True)
class SedEvalSegmentF1(_OfficialMetric, scoring.SegmentF1):
    """`segment_f1`, by sed_eval."""

    package = "sed_eval"

    def _call_tool(self, tool: Any, truth: Truth, output: Output) -> Score:
        metrics = tool.sound_event.SegmentBasedMetrics(list(truth.classes), float(self.seconds))
        return _score_with_sed_eval(metrics, truth, output, "f_measure", self.average)


def _create_psds_evaluator(tool: Any, truth: Truth, *criteria: float) -> Any:
    import pandas as pd

    durations = pd.DataFrame({"filename": truth.clips, "duration": truth.seconds})
    return tool.PSDSEval(*criteria, ground_truth=truth.events.to_frame(), metadata=durations)


@dataclass(frozen=True, kw_only=True)
class PsdsEvalIntersectionF1(_OfficialMetric, scoring.IntersectionF1):
    """`intersection_f1`, by psds_eval, which has only the macro average."""

    package = "psds_eval"

    def applies(self, truth: Truth, output: Output) -> bool:
        is_supported = truth.durations is not None and self.average == "macro"
        return is_supported and super().applies(truth, output)

    def _call_tool(self, tool: Any, truth: Truth, output: Output) -> Score:
        evaluator = _create_psds_evaluator(tool, truth, self.dtc, self.gtc)
        return _average_classes(truth, evaluator.compute_macro_f_score(output.events.to_frame())[1])


@dataclass(frozen=True, kw_only=True)
class OfficialPsds(_OfficialMetric, scoring.Psds):
    """`psds`, by psds_eval, or by sed_scores_eval if it is `exact`."""

    @property
    def package(self) -> str:  # type: ignore[override]
        return "sed_scores_eval" if self.exact else "psds_eval"

    def _call_tool(self, tool: Any, truth: Truth, output: Output) -> Score:
        if self.exact:
            return self._call_sed_scores_eval(tool, truth, output)
        evaluator = _create_psds_evaluator(tool, truth, self.dtc, self.gtc, self.cttc)
        for point in output.operating_points(self.thresholds):
            evaluator.add_operating_point(point.to_frame())
        return Score(float(evaluator.psds(self.alpha_ct, self.alpha_st, self.max_efpr).value))

    def _call_sed_scores_eval(self, tool: Any, truth: Truth, output: Output) -> Score:
        scores, classes = output.scores, _list_labelled_classes(truth)
        assert scores is not None
        columns = [scores.classes.index(name) for name in classes]
        to_frame = import_module("sed_scores_eval.base_modules.scores").create_score_dataframe
        frames = {
            clip: to_frame(values[:, columns], times, classes)
            for clip, values, times in zip(
                scores.clips, scores.values, scores.boundaries, strict=True
            )
        }
        value, per_class, *_ = tool.intersection_based.psds(
            frames,
            truth.events.by_clip(),
            truth.durations,
            dtc_threshold=self.dtc,
            gtc_threshold=self.gtc,
            cttc_threshold=self.cttc if self.alpha_ct else None,
            alpha_ct=self.alpha_ct,
            alpha_st=self.alpha_st,
            max_efpr=self.max_efpr,
        )
        return Score(float(value), {name: float(area) for name, area in per_class.items()})


@dataclass(frozen=True, kw_only=True)
class PsdsEvalPsds1(scoring.Psds1, OfficialPsds):
    """`psds1`, by psds_eval."""


@dataclass(frozen=True, kw_only=True)
class PsdsEvalPsds2(scoring.Psds2, OfficialPsds):
    """`psds2`, by psds_eval."""


@dataclass(frozen=True, kw_only=True)
class SedScoresEvalPsds1(scoring.ExactPsds1, OfficialPsds):
    """`psds1_exact`, by sed_scores_eval."""


@dataclass(frozen=True, kw_only=True)
class SedScoresEvalPsds2(scoring.ExactPsds2, OfficialPsds):
    """`psds2_exact`, by sed_scores_eval."""
