"""Whole models, compiled once with their dynamic axes and compared with ONNX Runtime."""
