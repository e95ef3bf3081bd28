# The check of waits walks long kernels many times, so it is the one part of the tests that is optimised.
add_library(ingot_machine_code OBJECT amd_waits.cpp)
target_include_directories(ingot_machine_code PUBLIC ${PROJECT_SOURCE_DIR} ${PROJECT_SOURCE_DIR}/include)

add_executable(check_machine_code main.cpp ../no_cache.cpp)
ingot_optimize(0 check_machine_code)
ingot_optimize(2 ingot_machine_code)
target_link_libraries(check_machine_code PRIVATE ingot_machine_code ingot_verify_programs ingot::verify)
