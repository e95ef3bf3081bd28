# ingot_stress puts a saved executable under load, with the runtime alone. test/python/test_stress.py runs it.
add_executable(ingot_stress main.cpp)
target_link_libraries(ingot_stress PRIVATE ingot::runtime ${CMAKE_DL_LIBS})

# The same with the runtime's sources under ThreadSanitizer.
file(GLOB_RECURSE sources CONFIGURE_DEPENDS
  ${PROJECT_SOURCE_DIR}/src/base/*.cpp ${PROJECT_SOURCE_DIR}/src/runtime/*.cpp)
add_executable(ingot_stress_tsan EXCLUDE_FROM_ALL main.cpp ${sources})
set_target_properties(ingot_stress_tsan PROPERTIES EXPORT_COMPILE_COMMANDS OFF)
target_include_directories(ingot_stress_tsan PRIVATE ${PROJECT_SOURCE_DIR} ${PROJECT_SOURCE_DIR}/include)
target_compile_options(ingot_stress_tsan PRIVATE -O0 -gline-tables-only -fsanitize=thread)
# Most of the time to compile these files goes into the standard headers.
target_precompile_headers(ingot_stress_tsan PRIVATE <algorithm> <filesystem> <mutex> <variant> <ingot/error.hpp>
  <ingot/executable.hpp>)

set(generated ${PROJECT_BINARY_DIR}/src/runtime)
add_dependencies(ingot_stress_tsan ingot_runtime_part)
set_source_files_properties(${generated}/ingot_saved.pb.cc PROPERTIES GENERATED TRUE COMPILE_OPTIONS -w)
target_sources(ingot_stress_tsan PRIVATE ${generated}/ingot_saved.pb.cc)
target_include_directories(ingot_stress_tsan SYSTEM PRIVATE ${generated} ${XXHASH_HEADERS})
target_compile_definitions(ingot_stress_tsan PRIVATE INGOT_VERSION="${PROJECT_VERSION}")
target_link_options(ingot_stress_tsan PRIVATE -fsanitize=thread)
target_link_libraries(ingot_stress_tsan PRIVATE Boost::context protobuf::libprotobuf-lite ${CMAKE_DL_LIBS})
