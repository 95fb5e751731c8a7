"""Bugs that users report against other scorers."""

import tracemalloc

import numpy as np
import pytest

from harness import HarnessError
from harness.scoring import (
    EventErrorRate,
    EventF1,
    Events,
    ExactPsds2,
    FrameScores,
    IntersectionF1,
    Output,
    Psds,
    Psds2,
    SegmentF1,
    TagF1,
    Truth,
    evaluate,
    read_scores,
    write_score_file,
)

DOG, CAT = (1.0, 3.0, "Dog"), (5.0, 7.0, "Cat")
F1S = [EventF1(), SegmentF1(), IntersectionF1(), TagF1()]


def test_truth_merges_overlapping_labels(compute_score):
    labels = {
        "a": [(1, 2.5, "Dog"), (1.2, 1.4, "Dog"), (2, 3, "Dog"), (3, 4, "Dog"), (1, 2, "Cat")]
    }
    truth = Truth(Events.from_clips(labels))
    assert truth.merges == 2
    assert truth.events.by_clip() == {"a": [DOG, (3, 4, "Dog"), (1, 2, "Cat")]}


def test_intersection_f1_merges_overlapping_detections(compute_score):
    twice = {"a": [(1.0, 1.6, "Dog"), (1.1, 1.7, "Dog")]}
    assert compute_score(IntersectionF1(), {"a": [DOG]}, twice).value == 0


@pytest.mark.parametrize("metric", [*F1S, Psds()])
def test_macro_average_includes_undetected_class(compute_score, metric):
    score = compute_score(metric, {"a": [DOG, CAT]}, {"a": [DOG]})
    assert (score.value, score.per_class) == (0.5, {"Dog": 1, "Cat": 0})


@pytest.mark.parametrize("metric", [*F1S, Psds2()])
def test_macro_average_excludes_unlabelled_class(compute_score, metric):
    score = compute_score(metric, {"a": [DOG]}, {"a": [DOG, CAT]})
    assert (score.value, score.per_class) == (1, {"Dog": 1})


def test_micro_average_includes_unlabelled_class(compute_score):
    assert compute_score(EventF1(average="micro"), {"a": [DOG]}, {"a": [DOG, CAT]}).value == 2 / 3
    assert compute_score(EventErrorRate(), {"a": [DOG]}, {"a": [DOG, CAT]}).value == 0


@pytest.mark.parametrize("exact", [False, True])
def test_psds_supports_single_class(compute_score, exact):
    values = np.zeros((1, 10, 1))
    values[0, 1:3], values[0, 6] = 0.6, 0.9
    output = Output(FrameScores.from_array(["a"], ["Dog"], values, 1.0))
    # The one false positive in 10 s is 360 an hour, and comes before the true positive.
    metric = Psds2(dtc=0.5, max_efpr=1000, exact=exact)
    assert compute_score(metric, {"a": [DOG]}, output).value == pytest.approx(0.64)


@pytest.mark.parametrize("metric", F1S)
def test_f1_counts_false_positives_in_empty_clip(compute_score, metric):
    assert compute_score(metric, {"a": [DOG], "b": []}, {"a": [DOG], "b": [DOG]}).value == 2 / 3


def test_psds_counts_duration_of_empty_clip(compute_score):
    score = compute_score(Psds(max_efpr=360), {"a": [DOG], "b": []}, {"a": [DOG], "b": [DOG]})
    assert score.value == pytest.approx(0.5)


def test_alignment_lists_mismatched_clips(compute_score):
    with pytest.raises(HarnessError, match=r"(?s)labels \(1\): 'b.wav'.*events \(1\): 'c.wav'"):
        compute_score(EventF1(), {"a.wav": [DOG], "b.wav": []}, {"a.wav": [DOG], "c.wav": []})


def test_alignment_requires_scores_for_every_clip(compute_score):
    output = Output(FrameScores.from_array(["a"], ["Dog"], np.zeros((1, 10, 1)), 1.0))
    with pytest.raises(HarnessError, match=r"labels \(1\): 'b'"):
        compute_score(EventF1(), {"a": [DOG], "b": []}, output)


def test_alignment_lists_mismatched_classes(compute_score):
    with pytest.raises(HarnessError, match=r"(?s)labels \(1\): 'Cat'.*output \(1\): 'Katze'"):
        compute_score(EventF1(), {"a": [DOG, CAT]}, {"a": [DOG, (5, 7, "Katze")]})


def test_alignment_rejects_class_spelling_variant(compute_score):
    with pytest.raises(HarnessError, match="'dog'"):
        compute_score(EventF1(), {"a": [DOG]}, {"a": [DOG, (5, 7, "dog")]})


def test_alignment_matches_score_file_by_stem(compute_score, tmp_path):
    write_score_file(tmp_path / "Y_1.000_2.000.tsv", ["Dog"], [[0], [1], [0]], [0, 1, 3, 10])
    labels = {"Y_1.000_2.000.wav": [DOG]}
    assert compute_score(EventF1(), labels, Output(read_scores(tmp_path))).value == 1


@pytest.mark.parametrize("name", ["caf\u00e9", "audio/caf\u00e9.FLAC", "x\\cafe\u0301.wav"])
def test_alignment_matches_clip_name_variants(compute_score, name):
    assert compute_score(EventF1(), {"caf\u00e9.wav": [DOG]}, {name: [DOG]}).value == 1


@pytest.mark.parametrize(
    ("labelled", "output_clips"),
    [(["1/a.wav"], ["2/a.wav"]), (["1/a.wav", "2/a.wav"], ["a"]), (["a.wav"], ["a.wav", "a"])],
)
def test_alignment_rejects_ambiguous_clip_name(compute_score, labelled, output_clips):
    with pytest.raises(HarnessError, match="Clip names differ"):
        compute_score(
            EventF1(), dict.fromkeys(labelled, (DOG,)), dict.fromkeys(output_clips, (DOG,))
        )


def test_event_f1_uses_maximum_matching(compute_score):
    labels = {"a": [(1.0, 1.05, "Dog"), (1.15, 1.2, "Dog")]}
    # The first detection fits both events; the second only the first event.
    detections = [(1.1, 1.15, "Dog"), (0.85, 0.9, "Dog")]
    assert compute_score(EventF1(), labels, {"a": detections}).value == 1
    assert compute_score(EventF1(), labels, {"a": detections[:1]}).value == 2 / 3
    assert compute_score(EventF1(), labels, {"a": detections[:1] * 3}).value == 4 / 5


def test_psds_memory_is_subquadratic_in_classes():
    clips, classes = [f"clip{i}" for i in range(400)], [f"class{i}" for i in range(400)]
    labels = {clip: [(0.0, 5.0, name)] for clip, name in zip(clips, classes, strict=True)}
    truth = Truth(Events.from_clips(labels, classes), dict.fromkeys(clips, 10.0))
    values = np.random.default_rng(0).random((400, 4, 400), dtype=np.float32) / 2
    values[np.arange(400), :2, np.arange(400)] = 1
    output = Output(FrameScores.from_array(clips, classes, values, 2.5))
    tracemalloc.start()
    score = evaluate(truth, output, {"psds": ExactPsds2()})["psds"]
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert score.value == pytest.approx(1)
    assert peak < 400**3 / 2  # Less than half a byte for each clip and pair of classes.


@pytest.mark.parametrize("labels", [[DOG], []])
def test_evaluate_handles_empty_output(labels):
    truth = Truth(Events.from_clips({"a": labels, "b": []}, ["Dog"]), {"a": 10, "b": 0})
    silent = [np.full((10, 1), -np.inf), np.zeros((0, 1))]
    scores = FrameScores(["a", "b"], ["Dog"], silent, [np.arange(11), [0]])
    results = evaluate(truth, Output(scores), resamples=5)
    assert results.pop("event_error_rate").value == len(labels)
    assert [(score.value, score.interval) for score in results.values()] == [(0, (0, 0))] * 7


@pytest.mark.parametrize(
    ("start", "end", "durations", "is_complete"),
    [
        (0, 9.984, {"a": 10.0}, True),
        (0, 12, {"a": 10.0}, True),
        (0, 2.5, {"a": 10.0}, False),
        (0, 9, {"a": 10.0}, False),
        (2, 10, {"a": 10.0}, False),
        (0, 7, None, True),
        (0, 2.5, None, False),
    ],
)
def test_alignment_requires_scores_to_cover_clip(start, end, durations, is_complete):
    truth = Truth(Events.from_clips({"a": [CAT]}), durations)
    output = Output(
        FrameScores(["a"], ["Cat"], np.zeros((1, 50, 1)), [np.linspace(start, end, 51)])
    )
    if is_complete:
        assert evaluate(truth, output)["event_f1"].value == 0
    else:
        with pytest.raises(HarnessError, match=f"only part of 1 .* from {start} to {end} s"):
            evaluate(truth, output)
