import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from harness.audio import AudioError, convert_blocks
from tests.tiny import SAMPLE_RATE, synthesize_clip, synthesize_noise, synthesize_tone


def convert(samples, block_size=10**6, sample_rate=SAMPLE_RATE, channel=None):
    blocks = np.split(samples, range(block_size, len(samples), block_size))
    return np.concatenate(list(convert_blocks(blocks, SAMPLE_RATE, sample_rate, channel)))


@given(st.integers(50, 9000), st.sampled_from([8000, 16000, 3000]), st.sampled_from([None, 2]))
def test_convert_blocks_is_independent_of_block_size(block_size, sample_rate, channel):
    left = synthesize_clip(2.2, [(0.2, 1.9, "low")])
    right = np.r_[left[:5000], -left[5000:12000], left[12000:]]
    samples = np.c_[left, right]
    expected = convert(samples, sample_rate=sample_rate, channel=channel)
    np.testing.assert_array_equal(convert(samples, block_size, sample_rate, channel), expected)


@given(st.integers(0, 1000), st.floats(0, 1))
def test_mixdown_of_ordinary_stereo_is_the_exact_average(seed, crosstalk):
    left = synthesize_clip(1.7, [(0.2, 1, "low")], seed)
    right = np.float32(crosstalk) * left + synthesize_noise(1.7, seed + 1)
    np.testing.assert_array_equal(convert(np.c_[left, right]), (left + right) / 2)


@given(st.lists(st.sampled_from([1, -1]), min_size=1, max_size=4), st.floats(0.2, 2))
def test_mixdown_ignores_channel_polarity(signs, gain):
    samples = synthesize_clip(1.7, [(0.6, 1, "high")])[:, None]
    gains = np.float32([1, *[gain] * len(signs)])
    actual = convert(samples * gains * np.float32([1, *signs]))
    np.testing.assert_allclose(actual, convert(samples * gains), atol=3e-3)


def test_mixdown_keeps_opposite_phase_event_in_independent_noise():
    tone = np.r_[np.zeros(9000, "f"), synthesize_tone(400, 0.5), np.zeros(3000, "f")]
    mixed = convert(np.c_[synthesize_noise(2, 0) + tone, synthesize_noise(2, 1) - tone])
    assert np.abs(mixed - tone).max() < 0.08


def test_nan_in_an_unselected_channel_is_ignored():
    samples = np.c_[synthesize_noise(1), np.full(SAMPLE_RATE, np.nan, "f")]
    np.testing.assert_array_equal(convert(samples, channel=1), samples[:, 0])
    with pytest.raises(AudioError, match="NaN"):
        convert(samples)
