ingot_part(onnx IN ingot USES ops)
ingot_protobuf(onnx IN ingot ingot_onnx.proto)
