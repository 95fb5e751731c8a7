"""Layers for sound event models: fast on a CPU, and plain torch everywhere else."""

from harness.layers.cbam import CBAM
from harness.layers.dispatch import plain_layers, runs_fast
from harness.layers.dropout import Dropout
from harness.layers.fused import Fused, Residual
from harness.layers.glu import GLU
from harness.layers.gru import BiGRU
from harness.layers.head import AttentionHead
from harness.layers.lstm import BiLSTM
from harness.layers.spectrogram import ToImage, ToSequence, pooling_sizes

__all__ = [
    "CBAM",
    "GLU",
    "AttentionHead",
    "BiGRU",
    "BiLSTM",
    "Dropout",
    "Fused",
    "Residual",
    "ToImage",
    "ToSequence",
    "plain_layers",
    "pooling_sizes",
    "runs_fast",
]
