"""Export to ONNX."""

from nn.onnx.export import to_onnx

__all__ = ["to_onnx"]
