"""Export to ONNX, and the ONNX Runtime backend."""
