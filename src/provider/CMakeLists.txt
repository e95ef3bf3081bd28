# The plugin for ONNX Runtime. It takes only the headers: the process that loads it brings the library.
find_path(ONNXRUNTIME_INCLUDE_DIR onnxruntime_ep_c_api.h PATH_SUFFIXES onnxruntime onnxruntime/core/session)
if(NOT ONNXRUNTIME_INCLUDE_DIR)
  message(STATUS "Skipping the provider: set ONNXRUNTIME_INCLUDE_DIR to the headers of ONNX Runtime 1.24 or later")
  return()
endif()

add_library(ingot_onnxruntime MODULE)
target_link_libraries(ingot_onnxruntime PRIVATE ingot)
target_link_options(ingot_onnxruntime PRIVATE LINKER:--no-undefined
  LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/exports.map
  # Ingot's threads and devices last as long as the process, so their code must too.
  LINKER:-z,nodelete)
ingot_part(provider IN ingot_onnxruntime OPTIMIZE 1 USES onnx runtime)
target_include_directories(ingot_provider_part SYSTEM PRIVATE ${ONNXRUNTIME_INCLUDE_DIR})
set_source_files_properties(factory.cpp PROPERTIES COMPILE_DEFINITIONS INGOT_VERSION="${PROJECT_VERSION}")
