cmake_minimum_required(VERSION 3.25)
if(SKBUILD)
  include(tools/package/toolchain.cmake)
endif()
project(ingot VERSION 0.1.0 LANGUAGES C CXX)

include(GNUInstallDirs)
option(INGOT_BUILD_TESTS "Build the tests and the fuzzer" ON)

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
set(CMAKE_VISIBILITY_INLINES_HIDDEN ON)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)
set(CMAKE_LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib)
set(CMAKE_BUILD_RPATH_USE_ORIGIN ON)
if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release)
endif()
set(CMAKE_CXX_FLAGS_RELEASE "-O2")

add_compile_options(-Wall -Wextra -Wno-missing-field-initializers -ffp-contract=off)
# The kernel cache tells builds of the compiler apart by their ids.
add_link_options(-fuse-ld=lld LINKER:--build-id)
include(tools/compile_settings.cmake)

# Two libraries: ingot_runtime runs executables and has no LLVM; ingot is the compiler.
add_library(ingot_runtime SHARED)
add_library(ingot SHARED)
add_library(ingot::runtime ALIAS ingot_runtime)
add_library(ingot::ingot ALIAS ingot)
target_include_directories(ingot_runtime PUBLIC $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>)
target_compile_features(ingot_runtime INTERFACE cxx_std_20)
target_link_libraries(ingot PUBLIC ingot_runtime)
# LLVM's symbols stay hidden, so that the compiler shares a process with libraries that bring their own.
target_link_options(ingot PRIVATE LINKER:--exclude-libs,ALL LINKER:--gc-sections LINKER:--no-undefined)
target_link_options(ingot_runtime PRIVATE LINKER:--exclude-libs,ALL LINKER:--no-undefined)

# ingot_part(NAME IN library OPTIMIZE level [USES part...] [UNOPTIMIZED glob...] [PRECOMPILE header...]) makes the
# sources in and below the current folder one part of a library. A part sees the private headers of itself and of the
# parts that it uses, and no others. The levels and the headers are as for ingot_optimize.
function(ingot_part name)
  cmake_parse_arguments(PARSE_ARGV 1 part "" "IN;OPTIMIZE" "USES;UNOPTIMIZED;PRECOMPILE")
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cpp)
  add_library(ingot_${name}_part OBJECT)
  # The linker keeps the first copy of an inline function, so unoptimised objects come last, among the libraries.
  if(part_OPTIMIZE EQUAL 0)
    target_link_libraries(${part_IN} PRIVATE $<TARGET_OBJECTS:ingot_${name}_part>)
  else()
    target_sources(${part_IN} PRIVATE $<TARGET_OBJECTS:ingot_${name}_part>)
  endif()
  if(part_UNOPTIMIZED)
    file(GLOB unoptimized CONFIGURE_DEPENDS ${part_UNOPTIMIZED})
    list(REMOVE_ITEM sources ${unoptimized})
    add_library(ingot_${name}_unoptimized OBJECT ${unoptimized})
    ingot_optimize(0 ingot_${name}_unoptimized PRECOMPILE ${part_PRECOMPILE})
    target_link_libraries(ingot_${name}_unoptimized PRIVATE ingot_${name}_part)
    target_include_directories(ingot_${name}_unoptimized SYSTEM PRIVATE ${CMAKE_CURRENT_BINARY_DIR})
    target_link_libraries(${part_IN} PRIVATE $<TARGET_OBJECTS:ingot_${name}_unoptimized>)
  endif()
  target_sources(ingot_${name}_part PRIVATE ${sources})
  list(LENGTH sources count)
  if(count LESS 12)
    unset(part_PRECOMPILE)
  endif()
  ingot_optimize(${part_OPTIMIZE} ingot_${name}_part PRECOMPILE ${part_PRECOMPILE})

  file(RELATIVE_PATH folder ${PROJECT_SOURCE_DIR} ${CMAKE_CURRENT_SOURCE_DIR})
  set(root ${PROJECT_BINARY_DIR}/parts/${name})
  cmake_path(GET folder PARENT_PATH parent)
  file(MAKE_DIRECTORY ${root}/${parent})
  file(CREATE_LINK ${CMAKE_CURRENT_SOURCE_DIR} ${root}/${folder} SYMBOLIC)
  target_include_directories(ingot_${name}_part PUBLIC ${root} ${PROJECT_SOURCE_DIR}/include)

  list(TRANSFORM part_USES REPLACE "(.+)" "ingot_\\1_part")
  target_link_libraries(ingot_${name}_part PUBLIC ${part_USES})
endfunction()

# Protobuf 22 and later need Abseil, which only their own package file knows. Debian's has no such file.
find_package(Protobuf CONFIG QUIET)
if(NOT Protobuf_FOUND)
  find_package(Protobuf REQUIRED)
endif()

# Debian has a static Boost.Context, and conda-forge only a shared one.
find_library(BOOST_CONTEXT_LIBRARY NAMES libboost_context.a boost_context NAMES_PER_DIR REQUIRED)
if(BOOST_CONTEXT_LIBRARY MATCHES "\\.a$")
  set(Boost_USE_STATIC_LIBS ON)
endif()
find_package(Boost REQUIRED CONFIG COMPONENTS context)

# ingot_protobuf(PART IN library FILE) adds the classes of a .proto file to a part, hidden inside its library.
function(ingot_protobuf name in library file)
  cmake_path(ABSOLUTE_PATH file)
  cmake_path(GET file PARENT_PATH folder)
  cmake_path(GET file STEM stem)
  set(generated ${CMAKE_CURRENT_BINARY_DIR}/${stem}.pb)
  add_custom_command(OUTPUT ${generated}.cc ${generated}.h DEPENDS ${file}
    COMMAND protobuf::protoc --cpp_out ${CMAKE_CURRENT_BINARY_DIR} -I ${folder} ${file})
  target_sources(ingot_${name}_part PRIVATE ${generated}.cc ${generated}.h)
  target_include_directories(ingot_${name}_part SYSTEM PRIVATE ${CMAKE_CURRENT_BINARY_DIR})
  set_source_files_properties(${generated}.cc PROPERTIES COMPILE_OPTIONS "-w;-fvisibility=hidden")
  target_link_libraries(ingot_${name}_part PRIVATE protobuf::libprotobuf-lite)
  target_link_libraries(${library} PRIVATE protobuf::libprotobuf-lite)
endfunction()

foreach(folder
    src/base src/runtime src/ir src/ops src/onnx passes
    targets/ref targets/kernel targets/codegen targets/gpu targets/cuda targets/hip targets/sim targets/cpu
    src/quantize src/compile src/verify src/capi/runtime src/capi/compiler src/provider src/python
    tools/driver tools/package)
  add_subdirectory(${folder})
endforeach()
if(INGOT_BUILD_TESTS)
  add_subdirectory(tools/fuzzer)
  add_subdirectory(tools/libfuzzer)
  add_subdirectory(tools/stress)
  add_subdirectory(test)
  # A test builds this example as its own project. Here it only gets a compile command, for clang-tidy.
  add_library(ingot_own_op OBJECT EXCLUDE_FROM_ALL examples/own_op/own_op.cpp examples/own_op/own_kernel.cpp)
  target_link_libraries(ingot_own_op PRIVATE ingot::ingot ingot::verify)
elseif(SKBUILD)
  add_subdirectory(test/verify)
endif()
