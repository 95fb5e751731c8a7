"""Models that contain a pretrained encoder, so that training fine-tunes it."""

from abc import abstractmethod
from copy import deepcopy

from torch import Tensor, nn

from harness import Dimensions, HarnessError, Model, Prediction
from harness.contracts import embed_aligned
from harness.layers import AttentionHead, BiGRU, Dropout
from harness_plugins.encoders.huggingface import DEFAULT_MODEL, load_encoder
from harness_plugins.models.initialization import prepare_quick_start
from harness_plugins.options import DropoutProbability, Size


class FineTunedModel(Model):
    """An encoder, then a BiGRU and attention pooling. The encoder's parameters are `encoder.*`."""

    def __init__(
        self, embedding_size: int, class_count: int, gru_size: int, dropout: float
    ) -> None:
        super().__init__()
        self.projection = nn.Sequential(
            nn.LayerNorm(embedding_size), Dropout(dropout), nn.Linear(embedding_size, 2 * gru_size)
        )
        self.recurrent = nn.Sequential(BiGRU(2 * gru_size, gru_size), Dropout(dropout))
        self.head = AttentionHead(2 * gru_size, class_count)
        prepare_quick_start(self)

    @abstractmethod
    def embed(self, features: Tensor) -> Tensor:
        """Return the embeddings [B, K, embedding_size] of `features` [B, T, F]."""

    def forward(self, features: Tensor, valid: Tensor) -> Prediction:
        return self.head(self.recurrent(self.projection(self.embed(features))), valid)


class EncoderGRU(FineTunedModel):
    """A trainable Hugging Face encoder and a BiGRU. Needs the features `encoder_input`."""

    stride = 1
    required_features = "encoder_input"

    def __init__(
        self,
        dimensions: Dimensions,
        *,
        model: str = DEFAULT_MODEL,
        gru_size: Size = 128,
        dropout: DropoutProbability = 0.2,
    ) -> None:
        encoder = deepcopy(load_encoder(model))
        if dimensions.bins != encoder.hop:
            raise HarnessError(
                f"model='{model}' has frames of {encoder.hop} samples, but the features have "
                f"{dimensions.bins}. Give `encoder_input` the same `model`."
            )
        super().__init__(encoder.width, dimensions.classes, gru_size, dropout)
        self.encoder = encoder

    def embed(self, features: Tensor) -> Tensor:
        encoder = self.encoder
        return embed_aligned(encoder, features.flatten(1), encoder.hop, encoder.first_frame_centre)
