import numpy as np
import pytest

from harness import HarnessError, scoring
from harness.scoring import Events, FrameScores, Output, Truth, compare, compute_interval, evaluate
from harness.scoring.statistics.bootstrap import sample_weights

METRICS = {
    "event_f1": scoring.EventF1(),
    "error_rate": scoring.EventErrorRate(),
    "micro_error_rate": scoring.EventErrorRate(average="micro"),
    "segment_f1": scoring.SegmentF1(average="micro"),
    "intersection_f1": scoring.IntersectionF1(),
    "tag_f1": scoring.TagF1(),
    "tag_map": scoring.TagMap(),
    "micro_tag_map": scoring.TagMap(average="micro"),
    "psds1": scoring.Psds1(max_efpr=500),
    "psds2": scoring.Psds2(max_efpr=2000),
    "psds1_exact": scoring.ExactPsds1(max_efpr=2000),
    "psds2_exact": scoring.ExactPsds2(max_efpr=300),
}


@pytest.mark.parametrize("annotated", [{}, {"clip1.wav": ["Dog"], "clip2.wav": ["Cat", "Speech"]}])
@pytest.mark.parametrize("seed", range(4))
def test_bootstrap_sample_equals_score_of_sampled_clips(random_case, seed, annotated):
    case = random_case(seed, clips=5, distinct_scores=20)
    truth, scores = Truth(case.truth.events, case.durations, annotated=annotated), case.scores
    results = evaluate(truth, Output(scores), METRICS, resamples=4, seed=seed)
    for sample, counts in enumerate(sample_weights(truth, 4, seed)[1:]):
        sampled_clips = np.repeat(np.arange(5), counts.astype(int))
        copies = {f"copy{i}": truth.clips[clip] for i, clip in enumerate(sampled_clips)}

        def copy_by_clip(values, copies=copies):
            return {copy: values[clip] for copy, clip in copies.items() if clip in values}

        events = Events.from_clips(copy_by_clip(case.labels), truth.classes)
        values, boundaries = (
            [part[i] for i in sampled_clips] for part in (scores.values, scores.boundaries)
        )
        expected = evaluate(
            Truth(events, copy_by_clip(case.durations), annotated=copy_by_clip(annotated)),
            Output(FrameScores(list(copies), scores.classes, values, boundaries)),
            METRICS,
        )
        assert {name: score.value for name, score in expected.items()} == pytest.approx(
            {name: score.samples[sample] for name, score in results.items()}, abs=1e-9
        )


def test_bootstrap_preserves_value_exactly(random_case):
    case = random_case(0, clips=40, distinct_scores=1000)
    plain = evaluate(case.truth, Output(case.scores), METRICS)
    sampled = evaluate(case.truth, Output(case.scores), METRICS, resamples=50)
    for name, score in sampled.items():
        assert (plain[name].value, plain[name].interval) == (score.value, None)
        assert score.interval[0] <= score.value <= score.interval[1]


def test_sample_weights_samples_groups_independent_of_clip_order():
    groups = {"a": "north", "b": "south", "c": "north", "d": "west"}
    forward, backward = (
        sample_weights(Truth.from_tags(dict.fromkeys(clips, ()), groups=groups), 50, seed=3)
        for clips in ("abcd", "dcba")
    )
    assert (forward == backward[:, ::-1]).all()
    assert (forward[:, 0] == forward[:, 2]).all()
    assert (forward[:, 1:].sum(axis=1) == 3).all()
    assert forward.max() > 1


def test_confidence_interval_matches_normal_approximation(compute_score):
    labels = {str(i): [(0, 1, "Dog")] for i in range(400)}
    detections = {str(i): [(0, 1, "Dog")] for i in range(300)}
    score = compute_score(scoring.EventErrorRate(), labels, detections, resamples=2000)
    half = 1.96 * (0.25 * 0.75 / 400) ** 0.5
    assert score.interval == pytest.approx((0.25 - half, 0.25 + half), abs=0.005)


def test_confidence_interval_respects_metric_range():
    assert compute_interval([0, 0.1, 0.2, 0.3, 0.4], 0.01)[0] == 0
    assert compute_interval([0.7, 0.8, 0.9, 1], 0.99)[1] == 1
    assert compute_interval([0.7, 0.9, 1.1], 1.0)[1] > 1


def test_confidence_interval_corrects_bootstrap_bias():
    low, high = compute_interval(np.random.default_rng(0).normal(0.49, 0.01, 10_000), 0.5)
    assert (low, high) == pytest.approx((0.51 - 0.0196, 0.5241 + 0.0196), abs=0.001)


def test_compare_paired_interval_is_narrower(random_case):
    case = random_case(0, clips=40, distinct_scores=1000)
    a, b, c = ((case.truth, Output(case.scores, level)) for level in (0.5, 0.51, 0.52))
    metrics = {"f1": scoring.SegmentF1(seconds=0.1)}
    assert compare([a], [a], metrics)["f1"].change.interval == (0, 0)
    difference = compare([a], [b, c], metrics)["f1"]
    first, second, third = (evaluate(*pair, metrics)["f1"].value for pair in (a, b, c))
    assert difference.change.value == pytest.approx((second + third) / 2 - first)
    assert 0 < np.ptp(difference.change.interval) < np.ptp(difference.a.interval) / 2


def test_compare_interval_covers_variation_between_seeds():
    rng, covered, covered_by_clips = np.random.default_rng(0), [], []
    for _ in range(400):
        runs = rng.normal(0.5, 0.03, (2, 3))
        clip_noise = rng.normal(0, 0.005, 200)
        a = scoring.Score(runs[0].mean(), samples=np.full(200, runs[0].mean()))
        b = scoring.Score(runs[1].mean(), samples=runs[1].mean() + clip_noise)
        difference = scoring.Difference(a, b, tuple(runs))
        covered.append(np.prod(difference.interval) <= 0)
        covered_by_clips.append(np.prod(difference.change.interval) <= 0)
    assert 0.93 <= np.mean(covered) <= 0.99
    assert np.mean(covered_by_clips) < 0.5


def test_compare_rejects_different_ground_truth(random_case):
    case = random_case(0)
    other = Truth(case.truth.events.take(slice(1, None)), case.durations)
    with pytest.raises(HarnessError, match="their events differ"):
        compare([(case.truth, Output(case.scores))], [(other, Output(case.scores))])


@pytest.mark.parametrize("has_durations", [True, False])
def test_confidence_interval_of_single_recording_resamples_time_blocks(has_durations):
    is_detected = np.random.default_rng(0).random(400) < 0.75
    values = np.zeros((1, 400, 4))
    values[0, is_detected, 1] = 1
    scores = FrameScores.from_array(["a"], ["Dog"], values.reshape(1, -1, 1), 0.5)
    labels = Events.from_clips({"a": [(2 * i + 0.5, 2 * i + 1, "Dog") for i in range(400)]})
    truth = Truth(labels, {"a": 800.0} if has_durations else None)
    metrics = {"recall": scoring.EventRecall(), **METRICS}
    results = evaluate(truth, Output(scores), metrics, resamples=1000)
    assert results["recall"].value == is_detected.mean()
    binomial_width = 2 * 1.96 * (0.25 * 0.75 / 400) ** 0.5
    for name in ("recall", "psds1_exact") if has_durations else ("recall",):
        assert np.ptp(results[name].interval) == pytest.approx(binomial_width, rel=0.4)


def test_sample_weights_samples_clips_of_single_group():
    truth = Truth.from_tags(dict.fromkeys("abcd", ()), groups=dict.fromkeys("abcd", "north"))
    assert sample_weights(truth, 20, seed=0).max() > 1
