# test_devices runs hand-made host programs on the CPU, and on stand-ins for the GPU drivers. The stand-ins are
# compiled with the vendors' own headers, so they check the runtime's declarations against those.
find_path(HIP_HEADERS hip/hip_runtime_api.h PATHS /opt/rocm/include)
if(NOT HIP_HEADERS)
  message(STATUS "There are no HIP headers, so test_devices is left out")
  return()
endif()

set(folder ${CMAKE_CURRENT_BINARY_DIR})
set(CMAKE_LIBRARY_OUTPUT_DIRECTORY ${folder})
add_compile_options(-O0)

add_library(test_kernels SHARED kernels.cpp)
add_library(fake_gpu SHARED fake_gpu.cpp)
target_link_libraries(fake_gpu PRIVATE test_kernels)

add_executable(test_devices
  programs.cpp session.cpp graphs.cpp branches.cpp captures.cpp faults.cpp allocations.cpp control.cpp stress.cpp)
target_include_directories(test_devices PRIVATE ${PROJECT_SOURCE_DIR})
target_compile_definitions(test_devices PRIVATE TEST_KERNELS="$<TARGET_FILE:test_kernels>")
target_link_libraries(test_devices PRIVATE ingot_test_main ingot_runtime fake_gpu)
ingot_optimize(0 test_devices fake_gpu)
# An RPATH, unlike a RUNPATH, wins over a real driver on LD_LIBRARY_PATH.
target_link_options(test_devices PRIVATE LINKER:--disable-new-dtags)

# This one also has the compiler, and a machine with other GPUs.
add_executable(test_device_targets targets.cpp)
target_link_libraries(test_device_targets PRIVATE ingot_test_main ingot fake_gpu)
target_link_options(test_device_targets PRIVATE LINKER:--disable-new-dtags,--no-as-needed)

# This one has the compiler and the usual machine.
add_executable(test_device_own_kernels own_kernels.cpp)
target_include_directories(test_device_own_kernels PRIVATE ${PROJECT_SOURCE_DIR})
target_link_libraries(test_device_own_kernels PRIVATE ingot_test_main ingot fake_gpu)
target_link_options(test_device_own_kernels PRIVATE LINKER:--disable-new-dtags,--no-as-needed)

function(fake_driver name family library version header_folder)
  add_library(${name} SHARED fake_${family}.cpp)
  set_target_properties(${name} PROPERTIES OUTPUT_NAME ${library} SOVERSION ${version})
  target_include_directories(${name} SYSTEM PRIVATE ${header_folder})
  target_link_libraries(${name} PRIVATE fake_gpu)
endfunction()

fake_driver(fake_hip hip amdhip64 7 ${HIP_HEADERS})
target_link_libraries(test_devices PRIVATE fake_hip)
target_link_libraries(test_device_own_kernels PRIVATE fake_hip)
# A wheel renames the libraries that it brings.
fake_driver(fake_hip_of_wheel hip amdhip64-5f3a90c1 6 ${HIP_HEADERS})
set_target_properties(fake_hip_of_wheel PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${folder}/wheel)
target_link_libraries(test_device_targets PRIVATE fake_hip_of_wheel)

find_path(CUDA_HEADERS cuda.h PATHS /usr/local/cuda/include)
if(CUDA_HEADERS)
  fake_driver(fake_cuda cuda cuda 1 ${CUDA_HEADERS})
  foreach(program test_devices test_device_targets test_device_own_kernels)
    target_link_libraries(${program} PRIVATE fake_cuda)
    target_compile_definitions(${program} PRIVATE HAS_FAKE_CUDA)
  endforeach()
else()
  message(STATUS "There is no cuda.h, so test_devices leaves out the stand-in for the CUDA driver")
endif()
