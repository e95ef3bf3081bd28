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

add_executable(test_devices programs.cpp session.cpp graphs.cpp allocations.cpp control.cpp stress.cpp)
target_include_directories(test_devices PRIVATE ${PROJECT_SOURCE_DIR})
target_compile_definitions(test_devices PRIVATE TEST_KERNELS="$<TARGET_FILE:test_kernels>")
target_link_libraries(test_devices PRIVATE ingot_test_main ingot_runtime fake_gpu)
ingot_optimize(0 test_devices fake_gpu)
# An RPATH, unlike a RUNPATH, wins over a real driver on LD_LIBRARY_PATH.
target_link_options(test_devices PRIVATE LINKER:--disable-new-dtags)

function(fake_driver family library version header_folder)
  add_library(fake_${family} SHARED fake_${family}.cpp)
  set_target_properties(fake_${family} PROPERTIES OUTPUT_NAME ${library} SOVERSION ${version})
  target_include_directories(fake_${family} SYSTEM PRIVATE ${header_folder})
  target_link_libraries(fake_${family} PRIVATE fake_gpu)
  target_link_libraries(test_devices PRIVATE fake_${family})
endfunction()

fake_driver(hip amdhip64 7 ${HIP_HEADERS})
find_path(CUDA_HEADERS cuda.h PATHS /usr/local/cuda/include)
if(CUDA_HEADERS)
  fake_driver(cuda cuda 1 ${CUDA_HEADERS})
  target_compile_definitions(test_devices PRIVATE HAS_FAKE_CUDA)
else()
  message(STATUS "There is no cuda.h, so test_devices leaves out the stand-in for the CUDA driver")
endif()
