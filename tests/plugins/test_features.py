import numpy as np
import pytest
import torch
from scipy.signal import lfilter

from harness import HarnessError
from harness_plugins.features.log_mel import LogMel
from harness_plugins.features.pcen import PCEN

AUDIO = 0.1 * torch.randn(2, 160000, generator=torch.Generator().manual_seed(0))


def test_log_mel_matches_dcase_baseline():
    transforms = pytest.importorskip("torchaudio.transforms")
    mel = transforms.MelSpectrogram(
        16000, 2048, 2048, 256, 0, 8000, n_mels=128, power=1,
        window_fn=torch.hamming_window, wkwargs={"periodic": False},
    )  # fmt: skip
    decibels = transforms.AmplitudeToDB("amplitude")(mel(AUDIO)).clamp(-50, 80).transpose(1, 2)
    features = LogMel()
    actual = features.finish(features.extract(AUDIO).float())
    assert actual.shape == (2, 626, 128)
    torch.testing.assert_close(actual, decibels, atol=0.01, rtol=0)


@pytest.mark.parametrize("features", [LogMel(), LogMel(normalise="clip_range"), PCEN()])
def test_features_are_independent_of_batch(features):
    audio = AUDIO * torch.tensor([[1e-4], [9.0]])
    batched, single = (features.finish(features.extract(a).float())[0] for a in (audio, audio[:1]))
    torch.testing.assert_close(batched, single, atol=0.01, rtol=0)


def test_log_mel_standardizes_empty_band_to_finite_values():
    features = LogMel(n_fft=512, hop=255)
    extracted = features.extract(AUDIO).float()
    features.fit(iter(extracted))
    standardized = features.finish(extracted)
    assert extracted.shape[1] == 628
    assert (extracted.sum(dim=(0, 1)) == 0).sum() == 1
    assert standardized.mean(dim=(0, 1)).abs().max() < 1e-3
    assert standardized[..., 5:].std(dim=(0, 1)).sub(1).abs().max() < 0.01


def test_pcen_matches_iir_filter():
    pcen = PCEN(mels=8)
    energy = pcen.compute_magnitudes(AUDIO)[0].double().numpy()
    level, _ = lfilter([1 - pcen.decay], [1, -pcen.decay], energy, 0, pcen.decay * energy[:1])
    expected = np.sqrt(energy / (1e-6 + level) ** 0.98 + 2) - np.sqrt(2)
    np.testing.assert_allclose(pcen.extract(AUDIO)[0].numpy(), expected, atol=1e-3)


def test_log_mel_rejects_f_max_above_nyquist():
    with pytest.raises(HarnessError, match="8000 Hz"):
        LogMel(f_max=12000)
