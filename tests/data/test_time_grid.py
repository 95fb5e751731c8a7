from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from harness.data.windows.time_grid import TimeGrid
from tests.tiny import synthesize_clip, synthesize_noise

DCASE_GRID = TimeGrid(16000, 1024, 160000, 156)
SMALL_GRID = TimeGrid(100, 4, 50, 12)
TWO_SECOND_GRID = TimeGrid(8000, 512, 16000, 31)


def test_ten_seconds_are_one_window_of_156_frames():
    assert DCASE_GRID.get_window_starts(10.0) == [0]
    assert len(DCASE_GRID.get_boundaries(10.0)) == 157
    assert DCASE_GRID.get_boundaries(10.0)[-1] == 9.984


@pytest.mark.parametrize(
    ("event", "frames"), [((0.064, 0.192), (1, 3)), ((0.1, 0.23), (2, 4)), ((0.2, 0.21), (3, 4))]
)
def test_frames_of_returns_nearest_frames_and_at_least_one(event, frames):
    assert DCASE_GRID.get_frame_span(*event) == frames


def test_window_starts_with_fixed_and_even_hop():
    assert SMALL_GRID.get_window_starts(1.28) == [0, 6, 13, 20]
    assert replace(SMALL_GRID, fixed_hop=True).get_window_starts(1.28) == [0, 9, 18, 20]


@given(st.integers(1, 900), st.integers(1, 200), st.booleans())
def test_cut_then_stitch_returns_every_frame(sample_count, block_size, fixed_hop):
    grid, duration = replace(SMALL_GRID, fixed_hop=fixed_hop), sample_count / 100
    ramp = np.arange(1, sample_count + 1, dtype=np.float32)
    samples = ramp * np.resize(np.float32([1, -1]), sample_count)  # no DC offset
    blocks = np.split(samples, range(block_size, sample_count, block_size))
    windows = list(grid.cut(iter(blocks), duration))
    assert {len(window) for window in windows} == {50}
    stitched = grid.stitch((window[:48:4, None] for window in windows), duration, 1)
    np.testing.assert_allclose(stitched[:, 0], samples[::4][: len(stitched)], rtol=1e-6)
    assert abs(len(stitched) * 4 - sample_count) < 4
    assert (np.diff(grid.get_boundaries(duration)) > 0).all()


def test_frames_in_maps_by_frame_centres():
    fine_grid = TimeGrid(100, 2, 50, 25)
    expected = [min(frame // 2, 11) for frame in range(25)]
    assert fine_grid.map_frames(SMALL_GRID, 0.5).tolist() == expected


@given(st.integers(0, 1000), st.floats(0.01, 3))
def test_prepare_window_leaves_ordinary_audio_bit_identical(seed, gain):
    samples = synthesize_clip(2, [(0.31, 1.27, "low")], seed) * np.float32(gain)
    np.testing.assert_array_equal(TWO_SECOND_GRID.prepare_window(samples), samples)


@given(st.floats(0.005, 0.5), st.sampled_from([-1, 1]), st.floats(0.5, 2))
def test_prepare_window_removes_dc_offset(offset, sign, seconds):
    samples = synthesize_noise(seconds)
    actual = TWO_SECOND_GRID.prepare_window(samples + np.float32(sign * offset))
    np.testing.assert_allclose(actual, TWO_SECOND_GRID.prepare_window(samples), atol=5e-4)


@given(st.integers(1, 15615))
def test_prepare_window_pads_short_audio_without_silence(sample_count):
    samples = synthesize_noise(2)[:sample_count]
    window = TWO_SECOND_GRID.prepare_window(samples)
    np.testing.assert_array_equal(window[:sample_count], samples)
    assert len(window) == 16000
    assert window.all()
