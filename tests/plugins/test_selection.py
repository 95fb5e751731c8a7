import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from scipy.ndimage import median_filter

from harness import Member
from harness_plugins.decoders.median_filter import compute_running_median
from harness_plugins.ensemblers.best_per_fold import BestPerFold
from harness_plugins.ensemblers.top_k import TopK

MEMBERS = [Member(score, i // 2, {}) for i, score in enumerate([0.5, 0.6, 0.2, 0.1, 0.3, 0.7])]


def test_top_k_picks_highest_scores():
    assert TopK(k=3).pick(MEMBERS) == [5, 1, 0]


def test_best_per_fold_picks_one_member_per_fold():
    assert BestPerFold().pick(MEMBERS) == [1, 2, 5]


@given(st.integers(16, 40), st.sampled_from([1, 3, 5, 7, 21, 31]), st.integers(0, 99))
def test_running_median_matches_scipy(frames, length, seed):
    scores = np.random.default_rng(seed).random((frames, 3), np.float32)
    np.testing.assert_array_equal(
        compute_running_median(scores[None], length)[0], median_filter(scores, (length, 1))
    )
