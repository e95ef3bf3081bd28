# Every build compiles the harnesses, so that they stay current. tools/fuzz-readers links and runs them.
find_package(Protobuf REQUIRED)
foreach(reader onnx text npy)
  add_library(fuzz_${reader}_harness OBJECT ${reader}.cpp)
  target_include_directories(fuzz_${reader}_harness PRIVATE ${PROJECT_SOURCE_DIR} ${PROJECT_SOURCE_DIR}/include)
  ingot_optimize(0 fuzz_${reader}_harness)
  if(INGOT_LIBFUZZER)
    add_executable(fuzz_${reader})
    target_link_options(fuzz_${reader} PRIVATE -fsanitize=fuzzer,address,undefined)
    target_link_libraries(fuzz_${reader} PRIVATE fuzz_${reader}_harness ingot_base_part)
  endif()
endforeach()

if(INGOT_LIBFUZZER)
  target_link_libraries(fuzz_onnx PRIVATE ingot_ir_part ingot_ops_part ingot_onnx_part ingot_onnx_unoptimized
    protobuf::libprotobuf)
  target_link_libraries(fuzz_text PRIVATE ingot_ir_part ingot_ops_part)
  target_sources(fuzz_npy PRIVATE ../driver/npy.cpp)
endif()
