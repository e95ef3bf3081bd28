# What keeps the build short. A file's time goes in about equal parts to the standard headers and to the optimiser, so
# those headers are compiled once, and only code in which a user's time is spent is optimised.

# With paths relative to the checkout, any other checkout, and the wheel's build, reuses these objects.
find_program(CCACHE ccache)
if(CCACHE AND NOT DEFINED CMAKE_CXX_COMPILER_LAUNCHER)
  set(CMAKE_CXX_COMPILER_LAUNCHER env CCACHE_BASEDIR=${PROJECT_SOURCE_DIR} CCACHE_DEPEND=1 CCACHE_PCH_EXTSUM=1
    CCACHE_SLOPPINESS=pch_defines,time_macros,include_file_mtime,include_file_ctime ${CCACHE})
endif()

# Programs are compiled as the libraries are, so that both can use one precompiled header.
add_compile_options(-fPIC)
set(CMAKE_CXX_COMPILE_OPTIONS_PIC "")
set(CMAKE_CXX_COMPILE_OPTIONS_PIE "")
# CMake would also name the header itself, by a path that ccache does not make relative.
set(CMAKE_CXX_COMPILE_OPTIONS_USE_PCH -Xclang -include-pch -Xclang <PCH_FILE>)

set(standard_headers algorithm array bit cmath cstdint cstring filesystem functional limits list map memory mutex numeric
  optional random ranges set span sstream string string_view unordered_map unordered_set utility variant vector)
list(TRANSFORM standard_headers REPLACE "(.+)" "<\\1>")
file(CONFIGURE OUTPUT empty.cpp CONTENT "")
add_custom_target(ingot_headers)
foreach(level 0 1 2)
  set(headers ingot_headers_O${level})
  add_library(${headers} OBJECT EXCLUDE_FROM_ALL ${PROJECT_BINARY_DIR}/empty.cpp)
  target_compile_options(${headers} PRIVATE -O${level})
  target_precompile_headers(${headers} PRIVATE ${standard_headers})
  add_dependencies(ingot_headers ${headers})
  # A precompiled header holds its own path. So it is never cached, and ccache compares what it is made of.
  set_target_properties(${headers} PROPERTIES CXX_COMPILER_LAUNCHER "")
  file(CONFIGURE OUTPUT CMakeFiles/${headers}.dir/cmake_pch.hxx.pch.sum CONTENT "${standard_headers}")
endforeach()

# ingot_optimize(LEVEL target...) compiles targets at that level, with the standard headers precompiled:
#   2  what runs a model, or goes over its data
#   1  what goes over a whole graph
#   0  what runs once for a node or a kernel, and tests
function(ingot_optimize level)
  foreach(target IN LISTS ARGN)
    target_compile_options(${target} PRIVATE -O${level})
    target_precompile_headers(${target} REUSE_FROM ingot_headers_O${level})
  endforeach()
endfunction()
