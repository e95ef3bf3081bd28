# Each folder of doctest files is one program, test_<folder>. Tests are not optimised, so that they build quickly.
add_library(ingot_test_main OBJECT main.cpp no_cache.cpp)
target_compile_options(ingot_test_main PRIVATE -O0)

foreach(folder base ir ops passes runtime kernel targets compile verification)
  file(GLOB sources CONFIGURE_DEPENDS ${folder}/*.cpp)
  if(sources)
    add_executable(test_${folder} ${sources})
    target_compile_options(test_${folder} PRIVATE -O0)
    target_include_directories(test_${folder} PRIVATE ${PROJECT_SOURCE_DIR})
    target_link_libraries(test_${folder} PRIVATE ingot_test_main ingot)
  endif()
endforeach()

target_link_libraries(test_targets PRIVATE ingot::verify)
target_link_libraries(test_verification PRIVATE ingot::verify)

add_subdirectory(runtime/devices)
add_subdirectory(verify)
target_sources(test_verify PRIVATE no_cache.cpp)
target_sources(ingot_fuzz PRIVATE no_cache.cpp)
