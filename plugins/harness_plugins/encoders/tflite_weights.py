"""Read the weights of a TensorFlow Lite file, in PyTorch's layout."""

from pathlib import Path

import numpy as np
import tflite
import torch
from torch import Tensor

AXES_BY_OPCODE = {
    tflite.BuiltinOperator.CONV_2D: (0, 3, 1, 2),
    tflite.BuiltinOperator.DEPTHWISE_CONV_2D: (3, 0, 1, 2),
    tflite.BuiltinOperator.FULLY_CONNECTED: (0, 1),
}


class TFLiteWeights:
    def __init__(self, path: Path) -> None:
        self.model = tflite.Model.GetRootAs(path.read_bytes())
        self.graph = self.model.Subgraphs(0)

    def read_tensor(self, index: int) -> Tensor:
        """Return a constant as float32. TensorFlow Lite fixes a weight's zero point at 0."""
        tensor = self.graph.Tensors(index)
        dtype = {tflite.TensorType.INT8: "i1", tflite.TensorType.INT32: "i4"}.get(tensor.Type())
        values = self.model.Buffers(tensor.Buffer()).DataAsNumpy().view(dtype or "f4")
        shape = tensor.ShapeAsNumpy() if tensor.ShapeLength() else ()
        values = values.reshape(shape).astype(np.float32)
        if dtype:
            scale_shape = [1] * len(shape)
            scale_shape[tensor.Quantization().QuantizedDimension()] = -1
            values *= tensor.Quantization().ScaleAsNumpy().reshape(scale_shape)
        return torch.from_numpy(values)

    def read_layers(self) -> list[Tensor]:
        """Return the weight and the bias of each layer that has both, in execution order."""
        tensors = []
        for operator in map(self.graph.Operators, range(self.graph.OperatorsLength())):
            opcode = self.model.OperatorCodes(operator.OpcodeIndex()).BuiltinCode()
            if opcode in AXES_BY_OPCODE and operator.Inputs(2) >= 0:
                weight, bias = (self.read_tensor(operator.Inputs(index)) for index in (1, 2))
                tensors += [weight.permute(AXES_BY_OPCODE[opcode]), bias]
        return tensors
