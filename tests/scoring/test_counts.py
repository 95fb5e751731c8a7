"""Precision, recall, counts, precision-recall curves and verdicts."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from harness import scoring
from harness.scoring import Events, FrameScores, Output, Truth, align_output, evaluate
from harness.scoring.analysis.counts import average_summaries
from harness.scoring.analysis.verdicts import compute_timing_errors, compute_verdicts

FAMILIES = [
    (scoring.EventF1, scoring.EventPrecision, scoring.EventRecall),
    (scoring.SegmentF1, scoring.SegmentPrecision, scoring.SegmentRecall),
    (scoring.IntersectionF1, scoring.IntersectionPrecision, scoring.IntersectionRecall),
    (scoring.TagF1, scoring.TagPrecision, scoring.TagRecall),
]
CRITERIA = [family[0]() for family in FAMILIES]
LABELS = {"a": [(0, 1, "Dog"), (2, 3, "Dog"), (4, 5, "Dog"), (6, 7, "Cat"), (8, 9, "Cat")]}
DETECTIONS = {"a": [(0.1, 1, "Dog"), (2.5, 3, "Dog"), (6, 7, "Dog"), (9.5, 10, "Owl")]}


def align_example():
    truth = Truth(Events.from_clips(LABELS, ["Cat", "Dog", "Owl"]))
    return align_output(truth, Output(events=Events.from_clips(DETECTIONS, truth.classes)))


def test_summarize_counts_matches_worked_example():
    summary = scoring.summarize_counts(*align_example(), {"f1": scoring.EventF1()})["f1"]
    assert summary["macro"] == pytest.approx({"precision": 1 / 6, "recall": 1 / 6, "f1": 1 / 6})
    assert list(summary["micro"].values()) == pytest.approx([1 / 4, 1 / 5, 2 / 9, 1, 3, 4])
    assert list(summary["per_class"]["Owl"].values()) == [0, 0, 0, 0, 1, 0]
    assert "200 ms" in summary["criterion"]


@pytest.mark.parametrize("average", ["macro", "micro"])
@pytest.mark.parametrize("family", FAMILIES)
def test_summarize_counts_agrees_with_metrics(random_case, family, average):
    case = random_case(0, clips=12)
    inputs = align_output(case.truth, Output(case.scores, 0.7))
    metrics = {metric_class.statistic: metric_class(average=average) for metric_class in family}
    summary = scoring.summarize_counts(*inputs, metrics)["f1"]
    for statistic, score in evaluate(*inputs, metrics).items():
        assert summary[average][statistic] == pytest.approx(score.value)
        assert {name: row[statistic] for name, row in summary["per_class"].items()} == (
            score.per_class
        )


def test_average_summaries_averages_each_number():
    summaries = [{"criterion": "x", "micro": {"recall": recall}} for recall in (0.25, 0.75)]
    assert average_summaries(summaries) == {"criterion": "x", "micro": {"recall": 0.5}}


@pytest.mark.parametrize("metric", CRITERIA)
@settings(max_examples=10)
@given(seed=st.integers(0, 1000))
def test_precision_recall_curves_match_thresholding(random_case, metric, seed):
    case = random_case(seed)
    thresholds = [0.25, 0.4, 0.75, 1.0]
    curves = scoring.compute_precision_recall_curves(
        case.truth, Output(case.scores), metric, thresholds
    )
    for index, threshold in enumerate(thresholds):
        inputs = align_output(case.truth, Output(case.scores, threshold))
        expected = metric.count_matches(*inputs).sum_rows()
        assert (curves.true_positives[index] == expected.true_positives).all()
        assert (curves.precision[index] == expected.compute_statistic("precision")).all()
        assert (curves.recall[index] == expected.compute_statistic("recall")).all()


def test_verdicts_name_cause_of_each_error():
    verdicts = compute_verdicts(*align_example(), scoring.EventF1())
    assert list(zip(verdicts.events.onset, verdicts.verdict, verdicts.cause, strict=True)) == [
        (0.1, "true_positive", ""),
        (2.5, "false_positive", "timing"),
        (6, "false_positive", "confusion"),
        (9.5, "false_positive", "insertion"),
        (2, "false_negative", "timing"),
        (4, "false_negative", "deletion"),
        (6, "false_negative", "confusion"),
        (8, "false_negative", "deletion"),
    ]
    assert verdicts.timing_errors[[0, 1, 4]].tolist() == [[0.1, 0], [0.5, 0], [0.5, 0]]
    assert verdicts.compute_confusion_matrix(np.array([0, 1])).tolist() == [
        [0, 1, 0, 1],
        [0, 1, 0, 2],
        [0, 0, 0, 0],
        [0, 1, 1, 0],
    ]
    assert compute_timing_errors(*align_example()).tolist() == [[0.1, 0], [0.5, 0]]


@pytest.mark.parametrize(("metric", "expected"), [(CRITERIA[0], 0.3), (CRITERIA[3], 0.45)])
def test_verdicts_score_missed_event(metric, expected):
    scores = FrameScores.from_array(["a"], ["Dog"], [[[0.45], [0.2], [0.4], [0.1]]], 1.0)
    inputs = align_output(Truth(Events.from_clips({"a": [(1, 3, "Dog")]})), Output(scores))
    assert compute_verdicts(*inputs, metric).events.confidence == pytest.approx([expected])


@pytest.mark.parametrize("metric", CRITERIA)
@settings(max_examples=15)
@given(seed=st.integers(0, 1000), threshold=st.sampled_from([None, 0.5, 0.8, 2]))
def test_confusion_matrix_sums_to_counts(random_case, metric, seed, threshold):
    case = random_case(seed)
    output = Output(events=case.make_jittered_detections())
    inputs = align_output(case.truth, Output(case.scores, threshold) if threshold else output)
    counts = metric.count_matches(*inputs).sum_rows()
    verdicts = compute_verdicts(*inputs, metric)
    matrix = verdicts.compute_confusion_matrix(np.arange(3))
    assert (matrix.diagonal()[:3] == counts.true_positives).all()
    assert (matrix.sum(axis=1)[:3] == counts.reference_counts).all()
    assert (matrix.sum(axis=0)[:3] == counts.true_positives + counts.false_positives).all()
    assert (verdicts.verdict == "false_positive").sum() == counts.false_positives.sum()
