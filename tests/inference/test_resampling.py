import numpy as np
import pytest
import soxr
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from harness import HarnessError
from harness.inference.onnx.resampling import Resampler


@settings(max_examples=20)
@given(st.sampled_from([1000, 4000, 22050, 32000, 44100, 48000]), st.integers(500, 3000))
def test_resampler_matches_soxr(source_rate, sample_count):
    audio = np.random.default_rng(0).standard_normal(sample_count, np.float32)
    actual = Resampler(source_rate, 16000)(torch.from_numpy(audio))
    expected = soxr.resample(audio, source_rate, 16000)
    # soxr's stages each start from silence, which changes its first 2 ms.
    np.testing.assert_allclose(actual[32:], expected[32:], atol=1e-3)


def test_resampler_rejects_coprime_rates():
    with pytest.raises(HarnessError, match="22051 Hz"):
        Resampler(22051, 16000)
