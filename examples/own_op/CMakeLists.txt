cmake_minimum_required(VERSION 3.25)
project(own_op LANGUAGES CXX)

find_package(ingot REQUIRED)
add_executable(own_op own_op.cpp own_kernel.cpp)
target_link_libraries(own_op PRIVATE ingot::ingot ingot::verify)
