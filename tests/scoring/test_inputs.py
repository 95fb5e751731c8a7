"""Truths and outputs in their several forms."""

import json

import numpy as np
import pytest

from harness import HarnessError, scoring
from harness.scoring import Events, FrameScores, Output, Truth, evaluate
from harness.scoring.metrics.matching import find_maximum_matching


def evaluate_values(*arguments, **options):
    return {name: score.value for name, score in evaluate(*arguments, **options).items()}


def test_detect_uses_strict_threshold_within_clip():
    values = np.array([[[0.5, 0.3], [0.6, 0.1], [0.8, 0.3]], [[0.9, 0.1], [0.1, 0.1], [0.1, 0.1]]])
    scores = FrameScores.from_array(["a", "b"], ["Dog", "Cat"], values, 0.1)
    events = scores.detect({"Cat": 0.2, "Dog": 0.5})
    assert events.by_clip() == {
        "a": [(0.0, 0.1, "Cat"), (0.1, 0.3, "Dog"), (0.2, 0.3, "Cat")],
        "b": [(0.0, 0.1, "Dog")],
    }
    assert events.confidence == pytest.approx([0.3, 0.7, 0.3, 0.9])


@pytest.mark.parametrize("seed", range(10))
def test_psds_sweep_matches_operating_points(random_case, compute_score, seed):
    case = random_case(seed, clips=12, distinct_scores=100)
    metric = scoring.Psds2(max_efpr=200 * (1 + seed))
    points = Output(operating_points=Output(case.scores).operating_points())
    swept = compute_score(metric, case.truth, Output(case.scores)).value
    assert swept == pytest.approx(compute_score(metric, case.truth, points).value, abs=1e-12)


@pytest.mark.parametrize("seed", range(5))
def test_exact_psds_matches_threshold_enumeration(random_case, compute_score, seed):
    case = random_case(seed, distinct_scores=40)
    ends = [boundaries[-1] for boundaries in case.scores.boundaries]
    truth = Truth(case.truth.events, dict(zip(case.durations, ends, strict=True)))
    # No overlap on a grid of 0.1 s sits on these criteria, where the two kinds may differ.
    options = {"dtc": 0.5031, "gtc": 0.4013, "cttc": 0.3017, "max_efpr": 300 * (1 + seed)}
    points = [case.scores.detect(level - 1e-6) for level in np.unique(case.scores.frames)]
    exact = compute_score(scoring.ExactPsds2(**options), truth, Output(case.scores))
    enumerated = compute_score(scoring.Psds2(**options), truth, Output(operating_points=points))
    assert exact.per_class == pytest.approx(enumerated.per_class, abs=1e-12)


def test_maximum_matching_matches_scipy():
    sparse = pytest.importorskip("scipy.sparse")
    random = np.random.default_rng(0)
    for _ in range(200):
        is_candidate = random.random((12, 12)) < 0.2
        rows, columns = find_maximum_matching(*np.nonzero(is_candidate))
        best = (
            sparse.csgraph.maximum_bipartite_matching(sparse.csr_array(is_candidate)) >= 0
        ).sum()
        assert len(set(rows)) == len(set(columns)) == len(rows) == best
        assert is_candidate[rows, columns].all()


def test_evaluate_ignores_clip_and_class_order(random_case):
    case = random_case(0)
    original, thresholds = case.scores, [0.3, 0.5, 0.7]
    values = [clip[:, ::-1] for clip in original.values[::-1]]
    reordered = FrameScores(
        original.clips[::-1], original.classes[::-1], values, original.boundaries[::-1]
    )
    assert evaluate_values(case.truth, Output(reordered, thresholds[::-1])) == pytest.approx(
        evaluate_values(case.truth, Output(original, thresholds))
    )


def test_psds_is_zero_for_class_without_scores(compute_score):
    scores = FrameScores.from_array(["a"], ["Dog"], np.ones((1, 10, 1)), 1.0)
    score = compute_score(
        scoring.Psds(exact=True), {"a": [(0, 10, "Dog"), (0, 10, "Cat")]}, Output(scores)
    )
    assert score.per_class == {"Dog": 1, "Cat": 0}


def test_evaluate_accepts_data_frames(random_case):
    pd = pytest.importorskip("pandas")
    case = random_case(0)
    frame = pd.concat([case.truth.events.to_frame(), pd.DataFrame({"filename": list(case.labels)})])
    scores, frames = case.scores, {}
    for clip, values, times in zip(scores.clips, scores.values, scores.boundaries, strict=True):
        table = np.column_stack((times[:-1], times[1:], values))
        frames[clip] = pd.DataFrame(table, columns=["onset", "offset", *scores.classes])
    assert scores.to_frame().iloc[:, 1:].equals(pd.concat(frames.values(), ignore_index=True))
    truth = Truth(Events.from_frame(frame), case.durations)
    assert truth.find_difference(case.truth) is None
    assert evaluate_values(truth, Output(FrameScores.from_frames(frames))) == pytest.approx(
        evaluate_values(case.truth, Output(scores))
    )


@pytest.mark.parametrize(
    "metric",
    [
        scoring.EventF1(),
        scoring.TagMap(),
        scoring.Psds2(max_efpr=3000),
        scoring.ExactPsds2(max_efpr=900),
    ],
)
def test_evaluate_ignores_unannotated_class(random_case, compute_score, metric):
    case = random_case(2, clips=8)
    scores, subset_clips = case.scores, case.truth.clips[:5]
    annotated = dict.fromkeys(case.truth.clips[5:], ("Cat", "Speech"))
    partial = Truth(case.truth.events, case.durations, annotated=annotated)
    subset_truth = Truth(
        Events.from_clips({clip: case.labels[clip] for clip in subset_clips}), case.durations
    )
    subset_scores = FrameScores(
        subset_clips, scores.classes, scores.values[:5], scores.boundaries[:5]
    )
    expected = compute_score(metric, subset_truth, Output(subset_scores)).per_class["Dog"]
    assert expected > 0
    assert compute_score(metric, partial, Output(scores)).per_class["Dog"] == pytest.approx(
        expected
    )


def test_evaluate_uses_tag_metrics_for_weak_labels():
    truth = Truth.from_tags({"a": ["Dog"], "b": [], "c": ["Dog"], "d": []}, ["Dog", "Cat"])
    values = np.zeros((4, 2, 2))
    values[:, 1, 0] = [0.9, 0.6, 0.6, 0.1]
    output = Output(FrameScores.from_array("abcd", ["Dog", "Cat"], values, 5.0))
    # b and c are tied, so c is found at a precision of 2/3.
    assert evaluate_values(truth, output) == pytest.approx(
        {"tag_f1": 0.8, "tag_map": (1 + 2 / 3) / 2}
    )
    assert evaluate(truth, output, {"f1": scoring.EventF1(), "psds": scoring.Psds()}) == {}


def test_score_files_round_trip_float32(random_case, tmp_path):
    case = random_case(0, distinct_scores=100)
    values = [clip.astype(np.float32) for clip in case.scores.values]
    scores = FrameScores(case.scores.clips, case.scores.classes, values, case.scores.boundaries)
    for clip, *contents in zip(scores.clips, values, scores.boundaries, strict=True):
        scoring.write_score_file((tmp_path / clip).with_suffix(".tsv"), scores.classes, *contents)
    (tmp_path / "._clip0.tsv").write_bytes(b"\0")
    read, threshold = scoring.read_scores(tmp_path), np.float32(0.41)
    assert (read.frames == scores.frames).all()
    assert evaluate_values(case.truth, Output(read, threshold)) == evaluate_values(
        case.truth, Output(scores, threshold)
    )


def test_save_scored_round_trips(random_case, tmp_path):
    case = random_case(0)
    groups = {clip: f"site{i % 3}" for i, clip in enumerate(case.durations)}
    truth = Truth(case.truth.events, case.durations, groups, {"clip2.wav": ["Dog"]})
    weak = Truth.from_tags(dict.fromkeys(case.durations, ("Dog",)), case.scores.classes)
    for labels, output in [
        (truth, Output(case.scores, [0.3, 0.5, 0.7])),
        (
            truth,
            Output(
                events=case.make_jittered_detections(),
                operating_points=[case.make_jittered_detections()],
            ),
        ),
        (truth, Output(events=Events.from_clips({}))),
        (weak, Output(case.scores)),
    ]:
        scoring.save_scored(tmp_path / "scored", labels, output)
        loaded = scoring.load_scored(tmp_path / "scored")
        assert loaded[0].find_difference(labels) is None
        assert evaluate_values(*loaded) == evaluate_values(labels, output)


def test_load_scored_rejects_corrupt_and_newer_files(tmp_path):
    path = tmp_path / "scored.npz"
    np.savez(path, contents=np.frombuffer(json.dumps({"format": 2}).encode(), np.uint8))
    with pytest.raises(HarnessError, match="format 2"):
        scoring.load_scored(path)
    path.write_bytes(path.read_bytes()[:100])
    with pytest.raises(HarnessError, match="corrupt"):
        scoring.load_scored(path)


def make_clip_scores(values, boundaries=(0, 1, 2)):
    return FrameScores(["a"], ["Dog"], [np.array(values)], [boundaries])


@pytest.mark.parametrize(
    ("invalid_call", "message"),
    [
        (lambda: make_clip_scores([[0.1], [np.nan]]), "'a' contain NaN"),
        (lambda: make_clip_scores([[0.1, 0.2]]), r"shape \[1, 2\]"),
        (lambda: make_clip_scores([[0.1], [0.2]], (0, 1, 1)), "must be increasing"),
        (lambda: Output(make_clip_scores([[0.1], [0.2]]), [0.5, 0.5]), "one per class"),
        (Output, "needs scores, events"),
        (lambda: Truth(Events.from_clips({"a": [], "b": []}), {"a": 1}), "No duration .* b"),
        (lambda: Events.from_clips({"a": [(0, 1, "dog")]}, ["Dog"]), "Did you mean 'Dog'"),
        (lambda: scoring.Psds(dtc=70), "dtc must be from 0 to 1"),
        (lambda: scoring.EventF1(average="mean"), "macro or micro"),
        (
            lambda: evaluate(
                Truth(Events.from_clips({"a": []}), {"a": 2000}),
                Output(make_clip_scores([[0], [0]])),
            ),
            "milliseconds",
        ),
    ],
)
def test_api_rejects_invalid_input(invalid_call, message):
    with pytest.raises(HarnessError, match=message):
        invalid_call()
