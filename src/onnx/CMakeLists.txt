ingot_part(onnx IN ingot USES ops)

find_package(Protobuf REQUIRED)
protobuf_generate_cpp(proto_source proto_header ingot_onnx.proto)
target_sources(ingot_onnx_part PRIVATE ${proto_source} ${proto_header})
target_include_directories(ingot_onnx_part SYSTEM PRIVATE ${CMAKE_CURRENT_BINARY_DIR} ${Protobuf_INCLUDE_DIRS})
set_source_files_properties(${proto_source} PROPERTIES COMPILE_OPTIONS "-w;-fvisibility=hidden")
target_link_libraries(ingot PRIVATE protobuf::libprotobuf-lite)
