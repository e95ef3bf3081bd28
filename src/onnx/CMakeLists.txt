ingot_part(onnx IN ingot OPTIMIZE 1 USES ops UNOPTIMIZED importers/*.cpp
  PRECOMPILE src/onnx/node.hpp src/onnx/term.hpp)
ingot_protobuf(onnx IN ingot ingot_onnx.proto)
