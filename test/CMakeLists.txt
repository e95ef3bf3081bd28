# Each folder of doctest files is one program, test_<folder>.
add_library(ingot_test_main OBJECT main.cpp no_cache.cpp)
ingot_optimize(0 ingot_test_main)

set(programs base ir ops passes runtime kernel targets compile verification)
foreach(folder IN LISTS programs)
  file(GLOB sources CONFIGURE_DEPENDS ${folder}/*.cpp)
  add_executable(test_${folder} ${sources})
  target_include_directories(test_${folder} PRIVATE ${PROJECT_SOURCE_DIR})
  target_link_libraries(test_${folder} PRIVATE ingot_test_main ingot)
endforeach()
list(TRANSFORM programs PREPEND test_)
ingot_optimize(0 ${programs} PRECOMPILE doctest/doctest.h src/runtime/runtime.hpp targets/gpu/arch/chip.hpp)

target_link_libraries(test_kernel PRIVATE ingot_machine_code)
target_link_libraries(test_targets PRIVATE ingot::verify ingot_machine_code)
target_link_libraries(test_verification PRIVATE ingot::verify)

add_subdirectory(runtime/devices)
add_subdirectory(verify)
add_subdirectory(machine_code)
target_sources(test_verify PRIVATE no_cache.cpp)
target_sources(ingot_fuzz PRIVATE no_cache.cpp)
