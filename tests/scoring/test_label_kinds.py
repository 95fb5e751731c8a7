"""Point labels, unknown spans and unmerged overlapping labels, under every metric."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from harness import scoring
from harness.scoring import Events, FrameScores, Output, Truth, evaluate
from harness.scoring.spans import Spans, subtract_spans

HUM = (5.0, 6.0, "hum")


def evaluate_values(truth, output):
    return {name: score.value for name, score in evaluate(truth, output).items()}


def make_truth(events, **options):
    return Truth(Events.from_clips({"a": events}), {"a": 10.0}, **options)


def make_event_output(events):
    detections = Events.from_clips({"a": events})
    return Output(events=detections, operating_points=[detections])


def make_score_output(events):
    """Frames of 50 ms, active wherever they touch an event."""
    values = np.zeros((1, 200, 2))
    for onset, offset, name in events:
        first = min(int(onset * 20), 199)
        values[0, first : max(first + 1, round(offset * 20)), int(name == "hum")] = 1
    return Output(FrameScores.from_array(["a"], ["click", "hum"], values, 0.05))


@pytest.mark.parametrize("make_output", [make_event_output, make_score_output])
@pytest.mark.parametrize("time", [0.0, 2.0, 2.5, 2.52, 10.0])
def test_point_label_counts_in_every_metric(make_output, time):
    click = (time, time, "click")
    truth = make_truth([click, HUM])
    for name, value in evaluate_values(truth, make_output([HUM])).items():
        assert value == pytest.approx(0 if name.startswith("psds") else 0.5), name
    for name, value in evaluate_values(truth, make_output([click, HUM])).items():
        assert value == pytest.approx(float(name != "event_error_rate")), name


def test_point_label_does_not_justify_long_detection():
    values = evaluate_values(
        make_truth([(2.5, 2.5, "click")]), make_event_output([(0, 9, "click")])
    )
    assert (values["intersection_f1"], values["psds1"], values["psds2"]) == (0, 0, 0)


@pytest.mark.parametrize("make_output", [make_event_output, make_score_output])
@pytest.mark.parametrize(("unknown_class", "expected"), [("", 1), ("hum", 1), ("click", 0.5)])
def test_unknown_span_applies_to_its_class(make_output, unknown_class, expected):
    truth = make_truth([HUM], unknown=Events.from_clips({"a": [(1, 2, unknown_class)]}))
    scores = evaluate(truth, make_output([(0.9, 2.1, "hum"), HUM]), {"": scoring.EventPrecision()})
    assert scores[""].value == expected


@pytest.mark.parametrize("make_output", [make_event_output, make_score_output])
def test_unknown_span_keeps_labelled_event(make_output):
    truth = make_truth([HUM], unknown=Events.from_clips({"a": [(3, 8, "")]}))
    for name, value in evaluate_values(truth, make_output([(4, 7, "hum")])).items():
        assert value == pytest.approx(float(name != "event_error_rate")), name


def test_unknown_span_is_excluded_from_psds_hours():
    # 10 s less 4.6 s and two margins leave 5 s, in which one false positive is 720 per hour.
    truth = make_truth([HUM], unknown=Events.from_clips({"a": [(0.2, 4.8, "")]}))
    output = make_event_output([HUM, (8, 9, "hum")])
    assert evaluate(truth, output, {"": scoring.Psds(max_efpr=1000)})[""].value == (
        pytest.approx(0.28)
    )


@settings(max_examples=15)
@given(seed=st.integers(0, 1000))
def test_scores_inside_unknown_span_change_no_metric(random_case, seed):
    case = random_case(seed)
    unknown = Events.from_clips({"clip1.wav": [(0.5, 1.5, "")]})
    truth = Truth(case.truth.events, case.durations, unknown=unknown)
    expected = evaluate_values(truth, Output(case.scores))
    case.scores.values[1][5:15] = case.random.random((10, 3))
    assert evaluate_values(truth, Output(case.scores)) == expected


SPANS = st.lists(st.tuples(st.integers(0, 2), st.integers(0, 9), st.integers(0, 5)), max_size=6)


@given(SPANS, SPANS)
def test_subtract_spans_equals_set_difference(included, excluded):
    def make_spans(rows):
        group_index, onset, length = np.array(rows, dtype=int).reshape(-1, 3).T
        return Spans(group_index, onset * 1.0, (onset + length) * 1.0)

    def list_units(spans):
        rows = zip(*spans, strict=True)
        return [(group, t) for group, start, stop in rows for t in range(int(start), int(stop))]

    included, excluded = make_spans(included), make_spans(excluded)
    expected = sorted(set(list_units(included)) - set(list_units(excluded)))
    assert list_units(subtract_spans(included, excluded)) == expected


def test_unmerged_labels_count_separately():
    truth = make_truth([(1, 3, "hum"), (2, 4, "hum")], merge_overlaps=False)
    assert set(
        evaluate_values(truth, make_event_output([(1, 3, "hum"), (2, 4, "hum")])).values()
    ) == {
        0,
        1,
    }
    assert evaluate_values(truth, make_event_output([(1, 3, "hum")]))["event_f1"] == 2 / 3
    # The labels cover 3 s of these 7 s, although their lengths add up to 4 s.
    assert evaluate_values(truth, make_event_output([(1, 8, "hum")]))["intersection_f1"] == 0


def test_save_scored_keeps_unknown_spans_and_overlaps(tmp_path):
    truth = make_truth(
        [(1, 3, "hum"), (2, 4, "hum")], unknown=Events.from_clips({"a": [(8, 9, "")]})
    )
    scoring.save_scored(tmp_path / "scored.npz", truth, make_event_output([HUM]))
    loaded, _ = scoring.load_scored(tmp_path / "scored.npz")
    assert loaded.find_difference(truth) is None
    assert loaded.find_difference(truth.replace(unknown=None)) == "unknown spans"
    assert (len(loaded.events), len(loaded.replace(merge_overlaps=False).events)) == (1, 2)
