ingot_part(onnx IN ingot OPTIMIZE 1 USES ops UNOPTIMIZED importers/*.cpp)
ingot_protobuf(onnx IN ingot ingot_onnx.proto)
