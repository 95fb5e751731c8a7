"""Seeded random cases, full of ties and edges, scored by us and by the official tools."""

import os
import sys
from importlib.util import find_spec

import numpy as np
import pytest

from harness import HarnessError, scoring
from harness.scoring import Events, Output, Truth, evaluate
from harness_plugins.metrics import official

SEEDS = range(int(os.environ.get("HARNESS_TEST_SEEDS", "16")))
FRACTIONS = (0.1, 0.2, 0.25, 0.3, 0.5, 0.6, 0.7, 0.8, 1.0)


def require_package(package):
    return pytest.mark.skipif(not find_spec(package), reason="needs the official extra")


@pytest.fixture
def assert_agreement(compute_score):
    def assert_agreement(builtin_metric, official_metric, truth, output, **options):
        actual, reference = (
            compute_score(kind(**options), truth, output)
            for kind in (builtin_metric, official_metric)
        )
        assert actual.value == pytest.approx(reference.value, abs=1e-9), options
        if reference.per_class:
            assert actual.per_class == pytest.approx(reference.per_class, abs=1e-9), options

    return assert_agreement


def sample_psds_options(random):
    dtc, gtc, cttc = random.choice(FRACTIONS, 3).tolist()
    return {
        "dtc": dtc,
        "gtc": gtc,
        "cttc": cttc,
        "alpha_ct": float(random.choice([0, 0.5, 1])),
        "alpha_st": float(random.choice([0, 0.5, 1])),
        # One false positive is about 150 an hour here, so the lower limits cut the sweep short.
        "max_efpr": float(random.choice([200, 500, 2000, 20_000])),
    }


@require_package("sed_eval")
@pytest.mark.parametrize("average", ["macro", "micro"])
@pytest.mark.parametrize("seed", SEEDS)
def test_event_and_segment_metrics_match_sed_eval(random_case, assert_agreement, seed, average):
    case = random_case(seed)
    inputs = case.truth, Output(events=case.make_jittered_detections())
    options = {
        "average": average,
        "collar": float(case.random.choice([0.1, 0.2, 0.3])),
        "offset_fraction": float(case.random.choice([0, 0.2, 0.5])),
        "match": ("both", "onset", "offset")[seed % 3],
    }
    assert_agreement(scoring.EventF1, official.SedEvalEventF1, *inputs, **options)
    assert_agreement(scoring.EventPrecision, official.SedEvalEventPrecision, *inputs, **options)
    assert_agreement(scoring.EventRecall, official.SedEvalEventRecall, *inputs, **options)
    assert_agreement(scoring.EventErrorRate, official.SedEvalEventErrorRate, *inputs, **options)
    seconds = float(case.random.choice([0.1, 0.3, 1]))
    assert_agreement(
        scoring.SegmentF1, official.SedEvalSegmentF1, *inputs, seconds=seconds, average=average
    )


@require_package("sed_eval")
@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("seed", SEEDS[:4])
def test_segment_counts_match_sed_eval(random_case, seed):
    import sed_eval

    case = random_case(seed)
    truth, output = scoring.align_output(case.truth, Output(case.scores, 0.7))
    tool = sed_eval.sound_event.SegmentBasedMetrics(list(truth.classes), 0.3)
    keys = ("onset", "offset", "event_label")
    for sides in zip(
        truth.events.by_clip().values(), output.events.by_clip().values(), strict=True
    ):
        tool.evaluate(*([dict(zip(keys, event, strict=True)) for event in side] for side in sides))
    summary = scoring.summarize_counts(truth, output, {"": scoring.SegmentF1(seconds=0.3)})[""]
    for average, expected in {
        "micro": tool.results_overall_metrics(),
        "macro": tool.results_class_wise_average_metrics(),
    }.items():
        for key in ("precision", "recall"):
            assert summary[average][key] == pytest.approx(expected["f_measure"][key], abs=1e-9)
    assert summary["micro"]["false_positives"] == tool.overall["Nfp"]


@require_package("psds_eval")
@pytest.mark.parametrize("seed", SEEDS)
def test_psds_matches_psds_eval(random_case, assert_agreement, seed):
    case = random_case(seed)
    options = sample_psds_options(case.random)
    points = [case.make_jittered_detections().merged()[0] for _ in range(3)]
    # Five even thresholds are 0.1, 0.3, ..., but two are 0.25 and 0.75, which scores tie with.
    swept = Output(case.scores), {"thresholds": (2, 5)[seed % 2]}
    for output, extra_options in (swept, (Output(operating_points=points), {})):
        assert_agreement(
            scoring.Psds, official.OfficialPsds, case.truth, output, **options, **extra_options
        )
    criteria = {name: options[name] for name in ("dtc", "gtc")}
    metric_classes = scoring.IntersectionF1, official.PsdsEvalIntersectionF1
    assert_agreement(*metric_classes, case.truth, Output(case.scores), **criteria)


@require_package("psds_eval")
@pytest.mark.parametrize("share", [0.5, 0.7])
def test_intersection_f1_matches_psds_eval_on_criterion_boundary(assert_agreement, share):
    random = np.random.default_rng(0)
    whole, pieces = {}, {}
    for clip in map(str, range(200)):
        cuts = np.sort(random.choice(np.arange(1, share * 100), 5, replace=False))
        ends = np.concatenate(([0], cuts, [share * 100]))
        whole[clip] = [(0.0, 10.0, "Dog")]
        pieces[clip] = [((ends[i] + i) / 10, (ends[i + 1] + i) / 10, "Dog") for i in range(6)]
    metric_classes = scoring.IntersectionF1, official.PsdsEvalIntersectionF1
    assert_agreement(*metric_classes, whole, pieces, dtc=share, gtc=share)
    assert_agreement(*metric_classes, pieces, whole, dtc=share, gtc=share)


@require_package("sed_scores_eval")
@pytest.mark.parametrize("distinct_scores", [4, 8, 10**6])
@pytest.mark.parametrize("seed", SEEDS)
def test_exact_psds_matches_sed_scores_eval(random_case, assert_agreement, seed, distinct_scores):
    case = random_case(seed, distinct_scores=distinct_scores)
    inputs = case.truth, Output(case.scores)
    assert_agreement(
        scoring.Psds, official.OfficialPsds, *inputs, exact=True, **sample_psds_options(case.random)
    )


@require_package("sed_scores_eval")
@require_package("psds_eval")
@pytest.mark.parametrize(
    ("builtin_metric", "official_metric"),
    [
        (scoring.Psds1, official.PsdsEvalPsds1),
        (scoring.Psds2, official.PsdsEvalPsds2),
        (scoring.ExactPsds1, official.SedScoresEvalPsds1),
        (scoring.ExactPsds2, official.SedScoresEvalPsds2),
    ],
)
def test_psds_scenarios_match_official_tools(
    random_case, assert_agreement, builtin_metric, official_metric
):
    case = random_case(1, clips=30)
    assert vars(builtin_metric()) == vars(official_metric())
    assert_agreement(
        builtin_metric,
        official_metric,
        case.truth,
        Output(case.scores),
        max_efpr=2000,
        thresholds=4,
    )


@require_package("sed_eval")
def test_official_metric_skips_partial_annotation():
    events = Events.from_clips({"a": [(0, 1, "Dog")], "b": [(0, 1, "Cat")]})
    truth = Truth(events, annotated={"a": ["Dog"]})
    assert evaluate(truth, Output(events=events), {"f1": official.SedEvalEventF1()}) == {}


def test_official_metric_requires_package_at_construction(monkeypatch):
    monkeypatch.setitem(sys.modules, "psds_eval", None)
    with pytest.raises(HarnessError, match=r"psds_eval.*sed-harness\[official\]"):
        official.PsdsEvalPsds1()


@pytest.mark.parametrize("average", ["macro", "micro"])
def test_tag_metrics_match_scikit_learn(random_case, compute_score, average):
    sklearn = pytest.importorskip("sklearn.metrics")
    case = random_case(0, clips=40)
    tagged = case.truth.events.tally() > 0
    peaks = np.array([clip.max(axis=0) for clip in case.scores.values])
    inputs = case.truth, Output(case.scores, 0.8)
    assert compute_score(scoring.TagMap(average=average), *inputs).value == pytest.approx(
        sklearn.average_precision_score(tagged, peaks, average=average), abs=1e-9
    )
    assert compute_score(scoring.TagF1(average=average), *inputs).value == pytest.approx(
        sklearn.f1_score(tagged, peaks > 0.8, average=average), abs=1e-9
    )
