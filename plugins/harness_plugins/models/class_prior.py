"""A starting point for each class, from the outputs of a pretrained classifier."""

from collections.abc import Iterable

import torch
from torch import Tensor, nn

from harness import Batch

MAX_MATCHES = 4
MIN_IMPROVEMENT = 1.01
"""The factor by which a further match must raise a class's cosine similarity."""
RIDGE = 9.0
"""Added to a squared norm, in frames, so that an output that is seldom active matches nothing."""
RESIDUAL_SCALE = 0.3
MIN_SCORE = 1e-3


class ClassPrior(nn.Module):
    """Adds the logarithm of each class's matching pretrained scores to a network's logits.

    The network then learns only a correction. Classes are matched by the labels, not by name.
    """

    matches: Tensor

    def __init__(self, score_count: int, class_count: int) -> None:
        super().__init__()
        self.register_buffer("matches", torch.zeros(score_count, class_count))
        self.gain = nn.Parameter(torch.ones(class_count))
        self.bias = nn.Parameter(torch.full((class_count,), 2.0))

    def fit(self, examples: Iterable[tuple[Tensor, Batch]]) -> None:
        """Greedily choose the scores [B, K, scores] whose sum is most similar to each class."""
        gram = torch.zeros(len(self.matches), len(self.matches))
        products = torch.zeros_like(self.matches)
        for scores, batch in examples:
            is_labelled = batch.has_frames[:, None] & batch.valid
            inputs = torch.cat([scores[is_labelled], scores[batch.has_tags].amax(dim=1)])
            targets = torch.cat([batch.frames[is_labelled], batch.tags[batch.has_tags]])
            gram += inputs.T @ inputs
            products += inputs.T @ targets
        self.matches.zero_()
        for matches, product in zip(self.matches.T, products.T, strict=True):
            best_similarity = 0.0
            for _ in range(MAX_MATCHES):
                squared_norms = matches @ gram @ matches + 2 * gram @ matches + gram.diagonal()
                similarities = (matches @ product + product) / (squared_norms + RIDGE).sqrt()
                if similarities.max() <= MIN_IMPROVEMENT * best_similarity:
                    break
                best_similarity = float(similarities.max())
                matches[similarities.argmax()] += 1

    def forward(self, scores: Tensor, logits: Tensor) -> Tensor:
        prior = (scores.float() @ self.matches + MIN_SCORE).log()
        return self.gain * prior + self.bias + RESIDUAL_SCALE * logits
