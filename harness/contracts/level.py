"""Level normalization, which makes features independent of a recorder's gain."""

import torch
from torch import Tensor
from torch.nn.functional import pad

BLOCK_SECONDS = 0.1
TARGET_PEAK_DB = -15.0
MAX_STATIONARY_GAIN_DB = 18.0
SILENCE_DB = -120.0


def normalize_level(audio: Tensor, sample_rate: int) -> Tensor:
    """Scale each clip of `audio` [B, samples] so that its loudest 100 ms are at -15 dBFS.

    The gain is at most 18 dB plus the contrast between that peak and the clip's mean level in dB.
    Faint events are therefore amplified in full, but faint stationary noise stays quiet.
    """
    block_size = max(1, round(BLOCK_SECONDS * sample_rate))
    blocks = pad(audio, (0, -audio.shape[1] % block_size)).unflatten(1, (-1, block_size))
    levels = 10 * blocks.square().mean(dim=2).clamp(min=1e-20).log10()
    peak = levels.amax(dim=1)
    is_audible = (levels > SILENCE_DB).float()  # a dropout is not contrast
    contrast = ((peak[:, None] - levels) * is_audible).sum(1) / is_audible.sum(1).clamp(min=1)
    gain_db = torch.minimum(TARGET_PEAK_DB - peak, MAX_STATIONARY_GAIN_DB + contrast)
    return audio * 10 ** (gain_db[:, None] / 20)
