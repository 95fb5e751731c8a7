"""YAMNet as a model: with its own AudioSet outputs, or fine-tuned for other classes."""

from torch import Tensor

from harness import Dimensions, HarnessError, Model, Prediction
from harness_plugins.encoders.yamnet.network import (
    CLASS_COUNT,
    EMBEDDING_BLOCKS,
    EMBEDDING_STRIDE,
    LAST_BLOCK,
    WIDTHS,
    YAMNet,
)
from harness_plugins.models.encoder_gru import FineTunedModel
from harness_plugins.options import DropoutProbability, Size


class YAMNetClassifier(Model):
    """YAMNet with its 521 AudioSet outputs, every 160 ms. Needs the features `yamnet_mel`."""

    stride = 16
    handles_dropouts = True
    required_features = "yamnet_mel"

    def __init__(self, dimensions: Dimensions) -> None:
        super().__init__()
        if dimensions.classes != CLASS_COUNT:
            raise HarnessError(
                f"The model 'yamnet' has AudioSet's {CLASS_COUNT} classes, but the data has "
                f"{dimensions.classes}. To train on other classes, start from 'audioset_strong', "
                "or use the recipe `best_pretrained` or the model 'yamnet_gru'."
            )
        self.encoder = YAMNet()

    def forward(self, features: Tensor, valid: Tensor) -> Prediction:
        embeddings = self.encoder(features, [LAST_BLOCK], self.stride)[:, : valid.shape[1]]
        logits = self.encoder.classifier(embeddings)
        return Prediction(logits, (logits.sigmoid() * valid[:, :, None]).amax(dim=1))


class YAMNetGRU(FineTunedModel):
    """A trainable YAMNet and a BiGRU, with 80 ms frames. Needs the features `yamnet_mel`."""

    stride = EMBEDDING_STRIDE
    required_features = "yamnet_mel"

    def __init__(
        self, dimensions: Dimensions, *, gru_size: Size = 128, dropout: DropoutProbability = 0.2
    ) -> None:
        embedding_size = sum(WIDTHS[index] for index in EMBEDDING_BLOCKS)
        super().__init__(embedding_size, dimensions.classes, gru_size, dropout)
        self.encoder = YAMNet()

    def embed(self, features: Tensor) -> Tensor:
        embeddings = self.encoder(features, EMBEDDING_BLOCKS, self.stride)
        return embeddings[:, : features.shape[1] // self.stride]
