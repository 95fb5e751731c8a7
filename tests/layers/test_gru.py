import pytest
import torch

from harness.layers import BiGRU


@pytest.mark.parametrize(
    ("clips", "steps", "inputs", "size"),
    [(4, 30, 16, 32), (5, 17, 7, 13), (1, 9, 12, 40), (3, 1, 4, 1)],
)
def test_gru_matches_plain(clips, steps, inputs, size, dtype, assert_matches_plain):
    assert_matches_plain(BiGRU(inputs, size), torch.randn(clips, steps, inputs).to(dtype))


def test_gru_output_is_unchanged_in_inference_mode():
    layer, sequence = BiGRU(6, 10), torch.randn(3, 12, 6)
    with torch.inference_mode():
        inference_output = layer(sequence)
    assert torch.equal(inference_output, layer(sequence))
