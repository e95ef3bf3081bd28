ingot_part(runtime IN ingot_runtime OPTIMIZE 2 USES base
  PRECOMPILE src/runtime/device/device.hpp src/runtime/program/host_program.hpp)

target_link_libraries(ingot_runtime PRIVATE ${CMAKE_DL_LIBS})
# Worker threads outlive their last call, so their code must stay loaded.
target_link_options(ingot_runtime PRIVATE LINKER:-z,nodelete)
# A packed build has Protobuf beside this library.
set_target_properties(ingot_runtime PROPERTIES BUILD_RPATH $ORIGIN)

find_path(XXHASH_HEADERS xxhash.h REQUIRED)
target_include_directories(ingot_runtime_part SYSTEM PRIVATE ${XXHASH_HEADERS})
set_source_files_properties(saved/checksum.cpp PROPERTIES COMPILE_OPTIONS -fvisibility=hidden)

ingot_protobuf(runtime IN ingot_runtime saved/ingot_saved.proto)
set_source_files_properties(saved/encode.cpp PROPERTIES COMPILE_DEFINITIONS INGOT_VERSION="${PROJECT_VERSION}")
