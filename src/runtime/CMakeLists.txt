ingot_part(runtime IN ingot_runtime OPTIMIZE 2 USES base)

find_package(TBB REQUIRED COMPONENTS tbb)
target_link_libraries(ingot_runtime_part PRIVATE TBB::tbb)
target_link_libraries(ingot_runtime PRIVATE TBB::tbb ${CMAKE_DL_LIBS})
# A packed build has oneTBB beside this library.
set_target_properties(ingot_runtime PROPERTIES BUILD_RPATH $ORIGIN)

find_path(XXHASH_HEADERS xxhash.h REQUIRED)
target_include_directories(ingot_runtime_part SYSTEM PRIVATE ${XXHASH_HEADERS})
set_source_files_properties(checksum.cpp PROPERTIES COMPILE_OPTIONS -fvisibility=hidden)

ingot_protobuf(runtime IN ingot_runtime saved/ingot_saved.proto)
set_source_files_properties(saved/encode.cpp PROPERTIES COMPILE_DEFINITIONS INGOT_VERSION="${PROJECT_VERSION}")
