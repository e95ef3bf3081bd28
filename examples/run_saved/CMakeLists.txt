cmake_minimum_required(VERSION 3.25)
project(run_saved LANGUAGES C)

find_package(ingot REQUIRED COMPONENTS runtime)
add_executable(run_saved run_saved.c)
target_link_libraries(run_saved PRIVATE ingot::runtime)
