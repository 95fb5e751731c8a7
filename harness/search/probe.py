"""The model that a search saves: a linear classifier on an encoder's principal components."""

from typing import Annotated

import torch
from pydantic import Field
from torch import Tensor, nn
from torch.nn.functional import avg_pool1d, normalize, pad

from harness.contracts import Dimensions, Model, Prediction


class LinearProbe(Model):
    """A projection to `size` values of unit norm, a linear classifier, and a moving average.

    The average spans `smoothing_radius` frames to each side.
    """

    stride = 1

    def __init__(
        self,
        dimensions: Dimensions,
        *,
        size: Annotated[int, Field(ge=1, le=4096)] = 128,
        smoothing_radius: Annotated[int, Field(ge=0, le=100)] = 4,
    ) -> None:
        super().__init__()
        self.projection = nn.Linear(dimensions.bins, size)
        self.head = nn.Linear(size, dimensions.classes)
        self.smoothing_radius = smoothing_radius

    def embed(self, features: Tensor) -> Tensor:
        """Map `features` [..., F] to the embeddings [..., size] that the index holds."""
        return normalize(self.projection(features), dim=-1)

    def classify(self, embeddings: Tensor) -> Tensor:
        """Map `embeddings` [B, K, size] to frame logits [B, K, C]."""
        radius = self.smoothing_radius
        padded = pad(self.head(embeddings).mT, (radius, radius), mode="replicate")
        return avg_pool1d(padded, 2 * radius + 1, stride=1).mT

    def forward(self, features: Tensor, valid: Tensor) -> Prediction:
        logits = self.classify(self.embed(features))
        return Prediction(logits, (logits.sigmoid() * valid[:, :, None]).amax(dim=1))

    @torch.no_grad()
    def fit_projection(self, background: Tensor, examples: Tensor, example_share: float) -> None:
        """Centre on `background` [N, F], and project onto the leading principal components.

        `examples` [M, F] make up `example_share` of the covariance, so that the components
        describe a sound that is too rare to occur in `background`.
        """
        mean = background.mean(dim=0)
        covariance = torch.zeros(len(mean), len(mean), dtype=torch.float64)
        for frames, share in (background, 1 - example_share), (examples, example_share):
            centred = frames - mean
            covariance += share / len(frames) * (centred.T @ centred)
        components = torch.linalg.eigh(covariance).eigenvectors.T.flip(0).float()
        self.projection.weight.copy_(components[: self.projection.out_features])
        self.projection.bias.copy_(-self.projection.weight @ mean)
