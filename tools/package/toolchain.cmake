# Included before project() when pip builds the wheel: installs what is missing, as tools/build does, and uses it.
cmake_path(SET checkout NORMALIZE "${CMAKE_CURRENT_LIST_DIR}/../..")
execute_process(COMMAND "${checkout}/tools/setup" --print-prefix build
  OUTPUT_VARIABLE toolchain OUTPUT_STRIP_TRAILING_WHITESPACE COMMAND_ERROR_IS_FATAL ANY)

list(APPEND CMAKE_PREFIX_PATH "${toolchain}")
find_program(CMAKE_C_COMPILER clang-22 HINTS "${toolchain}/bin" REQUIRED)
find_program(CMAKE_CXX_COMPILER clang++-22 HINTS "${toolchain}/bin" REQUIRED)

execute_process(COMMAND "${checkout}/tools/onnxruntime-headers" OUTPUT_VARIABLE headers OUTPUT_STRIP_TRAILING_WHITESPACE)
list(APPEND CMAKE_INCLUDE_PATH ${headers})
