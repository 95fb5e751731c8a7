import re
from functools import cache
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from harness import LabelledScores, RawScores
from harness.scoring import EventF1, Events, Truth, evaluate
from harness_plugins.decoders.boxes import Boxes
from harness_plugins.decoders.fitted_median import FittedMedian
from harness_plugins.decoders.fitting import _select_best
from harness_plugins.decoders.tag_mask import TagMask


def make_raw_scores(frames, tags=1.0):
    frames = np.array(frames, np.float32).reshape(len(frames), -1)
    return RawScores(frames, np.zeros_like(frames) + tags, np.arange(len(frames) + 1) / 10)


def decode_boxes(frames, tags=1.0, **options):
    return (
        Boxes(**{"step_frames": [1], **options})
        .process(make_raw_scores(frames, tags))[:, 0]
        .tolist()
    )


def test_boxes_span_steepest_rise_to_steepest_fall_with_mean_score():
    assert decode_boxes([0, 0.125, 0.75, 1, 0.875, 0.25, 0]) == [0, 0, 0.875, 0.875, 0.875, 0, 0]


def test_boxes_merge_only_shallow_gaps():
    scores = [0, 0.8, 0.8, 0.5, 0.8, 0.8, 0]
    assert decode_boxes(scores, gap_ratio=[2]) == pytest.approx([0, *[0.74] * 5, 0])
    assert decode_boxes(scores, gap_ratio=[1.5]) == pytest.approx([0, 0.8, 0.8, 0, 0.8, 0.8, 0])


def test_boxes_can_fill_clip_and_scale_by_clip_probability():
    assert decode_boxes([0.5] * 9, tags=0.5, step_frames=[3], tag_power=[1]) == [0.25] * 9


@given(st.integers(1, 60), st.integers(1, 8), st.integers(0, 999))
def test_boxes_have_constant_score(frames, step, seed):
    scores = np.array(decode_boxes(np.random.default_rng(seed).random(frames), step_frames=[step]))
    touching = (scores[1:] > 0) & (scores[:-1] > 0)
    assert scores.any()
    assert (scores[1:] == scores[:-1])[touching].all()


def make_labelled_scores(weak=False):
    """Faint clicks of one frame, and loud hums with a gap. Odd clips hold a hum-like distractor."""
    clips, scores = {}, []
    for index in range(20):
        frames, is_distractor = np.zeros((60, 2)), index % 2
        frames[5, 0], frames[20:50, 1] = 0.3, 0.9
        frames[33:35, 1] = 0.4
        clips[f"{index}.wav"] = [(0.5, 0.6, "click"), *[(2.0, 5.0, "hum")] * (1 - is_distractor)]
        scores.append(make_raw_scores(frames, np.float32([1, 0.1 if is_distractor else 1])))
    truth = Truth(Events.from_clips(clips), dict.fromkeys(clips, 6.0))
    if weak:
        truth = Truth.from_tags({clip: [e[2] for e in events] for clip, events in clips.items()})
    return LabelledScores(list(clips), ["click", "hum"], scores, truth)


@pytest.mark.parametrize(
    ("decoder_class", "hum_f1"), [(FittedMedian, 2 / 3), (TagMask, 1), (Boxes, 1)]
)
def test_fit_selects_setting_and_threshold_per_class(decoder_class, hum_f1):
    decoder, scores = decoder_class(), make_labelled_scores()
    decoder.fit(lambda: scores)
    f1 = evaluate(scores.truth, scores.decode(decoder), {"": EventF1()})[""].per_class
    assert f1 == pytest.approx({"click": 1, "hum": hum_f1})


def test_fit_accepts_weak_labels():
    decoder = TagMask()
    decoder.fit(lambda: make_labelled_scores(weak=True))
    assert decoder.thresholds(2)[0] < 0.3
    assert decoder.settings[1]["least_tag"] > 0.1


@cache
def load_documented_boxes():
    page = (Path(__file__).parents[2] / "docs" / "decoders.md").read_text("utf-8")
    namespace = {}
    exec(re.search(r"```python\n(.*?)```", page, re.S)[1], namespace)
    return namespace["decode_boxes"]


@given(st.integers(1, 40), st.integers(1, 8), st.sampled_from([1, 1.5, 3]), st.integers(0, 999))
def test_boxes_match_documented_algorithm(frame_count, step_frames, gap_ratio, seed):
    # Multiples of 1/8 make ties and flat stretches common.
    frames, tags = np.random.default_rng(seed).integers(0, 9, (2, frame_count, 3)).astype("f") / 8
    setting = {"step_frames": step_frames, "gap_ratio": gap_ratio, "tag_power": seed % 2}
    decoder = Boxes(**{name: [value] for name, value in setting.items()})
    actual = decoder.process(make_raw_scores(frames, tags))
    for column in range(3):
        expected = load_documented_boxes()(
            frames[:, column].tolist(), tags[:, column].tolist(), **setting
        )
        np.testing.assert_allclose(actual[:, column], expected, atol=1e-6)


@pytest.mark.parametrize("decoder_class", [FittedMedian, TagMask, Boxes])
@given(frame_counts=st.lists(st.sampled_from([1, 2, 30]), min_size=1, max_size=6))
def test_process_batch_matches_process_per_class(decoder_class, frame_counts):
    rng, decoder = np.random.default_rng(len(frame_counts)), decoder_class()
    decoder.settings = [decoder.candidates[index] for index in (0, -1, 0)]
    batch = [make_raw_scores(*rng.random((2, count, 3), np.float32)) for count in frame_counts]
    for raw, actual in zip(batch, decoder.process_batch(batch), strict=True):
        for column, setting in enumerate(decoder.settings):
            single = decoder_class(**{name: [value] for name, value in setting.items()})
            np.testing.assert_array_equal(actual[:, column], single.process(raw)[:, column])


@pytest.mark.parametrize(("collar", "low", "high"), [(0.2, 0.3, 0.6), (0.01, 0.7, 0.9)])
def test_fit_uses_collar(collar, low, high):
    """At thresholds below 0.7, the detection starts 0.1 s early."""
    raw = make_raw_scores([0] * 9 + [0.7] + [0.9] * 10 + [0] * 10)
    truth = Truth(Events.from_clips({"a.wav": [(1.0, 2.0, "hum")]}), {"a.wav": 3})
    decoder = FittedMedian(frames=[1], collar=collar)
    decoder.fit(lambda: LabelledScores(["a.wav"], ["hum"], [raw], truth))
    assert low <= decoder.thresholds(1)[0] < high


@pytest.mark.parametrize(("label_count", "expected_index"), [(10, 1), (2000, 0)])
def test_rare_classes_outvote_only_another_rare_class(label_count, expected_index):
    objective = np.array([[0.56, 0.2, 0.2], [0.48, 0.5, 0.5]])
    best_indices = _select_best(objective, np.array([label_count, 5, 5]))
    assert best_indices.tolist() == [expected_index, 1, 1]
