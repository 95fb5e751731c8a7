"""Download YAMNet's published TensorFlow Lite file, and read its weights and class names."""

import os
import zipfile
from pathlib import Path

import numpy as np
import pooch
import tflite
from numpy.typing import NDArray
from platformdirs import user_cache_path

from harness import HarnessError

FILENAME = "yamnet_audio_classifier_with_metadata.tflite"
SHA256 = "10c95ea3eb9a7bb4cb8bddf6feb023250381008177ac162ce169694d05c317de"
URL = (
    "https://raw.githubusercontent.com/tensorflow/tflite-support/"
    "dd3362ea685bb7ab1f7268c81ec567d3b720ae57/"
    f"tensorflow_lite_support/cc/test/testdata/task/audio/{FILENAME}"
)

Array = NDArray[np.float32]


def fetch_model_file() -> Path:
    """Return the file's path in `HARNESS_MODEL_DIR`. Download it unless its SHA-256 matches."""
    default_directory = user_cache_path("sed-harness-models", appauthor=False)
    directory = Path(os.environ.get("HARNESS_MODEL_DIR") or default_directory).expanduser()
    try:
        return Path(pooch.retrieve(URL, f"sha256:{SHA256}", FILENAME, directory))
    except (OSError, ValueError) as error:  # pooch raises ValueError on a checksum mismatch
        raise HarnessError(
            f"Cannot download YAMNet's weights. Get {URL} (SHA-256 {SHA256}) and save it as "
            f"{directory / FILENAME}, or set HARNESS_MODEL_DIR to a directory that contains it. "
            f"Cause: {error}"
        ) from None


def read_class_names() -> list[str]:
    """Return the 521 AudioSet class names, in the order of the classifier's outputs."""
    with zipfile.ZipFile(fetch_model_file()) as archive:
        return archive.read("yamnet_label_list.txt").decode("utf-8").splitlines()


def read_layer_weights() -> list[tuple[Array, Array]]:
    """Return the dequantized (weight, bias) of the 27 convolutions and of the classifier.

    Weights are in PyTorch's layout. Batch normalization is already folded into them.
    """
    model = tflite.Model.GetRootAs(fetch_model_file().read_bytes())
    graph = model.Subgraphs(0)
    axes_by_opcode = {
        tflite.BuiltinOperator.CONV_2D: (0, 3, 1, 2),
        tflite.BuiltinOperator.DEPTHWISE_CONV_2D: (3, 0, 1, 2),
        tflite.BuiltinOperator.FULLY_CONNECTED: (0, 1),
    }
    layers = []
    for operator in map(graph.Operators, range(graph.OperatorsLength())):
        axes = axes_by_opcode.get(model.OperatorCodes(operator.OpcodeIndex()).BuiltinCode())
        if axes is None:
            continue
        weight, bias = (graph.Tensors(operator.Inputs(index)) for index in (1, 2))
        if weight.Type() == tflite.TensorType.INT8:  # excludes the float32 mel filter bank
            torch_weight = _dequantize(model, weight, np.int8).transpose(axes)
            layers.append((torch_weight, _dequantize(model, bias, np.int32)))
    return layers


def _dequantize(model: tflite.Model, tensor: tflite.Tensor, dtype: type[np.integer]) -> Array:
    """Scale a constant tensor's integers. TensorFlow Lite fixes their zero point at 0."""
    integers = model.Buffers(tensor.Buffer()).DataAsNumpy().view(dtype)
    shape, quantization = tensor.ShapeAsNumpy(), tensor.Quantization()
    scale_shape = [1] * len(shape)
    scale_shape[quantization.QuantizedDimension()] = -1
    scales = quantization.ScaleAsNumpy().reshape(scale_shape)
    return integers.reshape(shape).astype(np.float32) * scales
