ingot_part(onnx IN ingot USES ops)
