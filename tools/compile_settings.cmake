# What keeps the build short. A file's time goes to its headers and to the optimiser, so the common headers are compiled
# once, and only code in which a user's time is spent is optimised.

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

set(common_headers algorithm array bit cmath cstdint cstring filesystem functional limits list map memory mutex numeric
  optional random ranges set span sstream string string_view unordered_map unordered_set utility variant vector
  ingot/ingot.hpp)
file(CONFIGURE OUTPUT empty.cpp CONTENT "")
add_custom_target(ingot_headers)

# ingot_precompile(NAME LEVEL header...) makes a target that only precompiles the common headers and those.
function(ingot_precompile name level)
  set(headers ${common_headers} ${ARGN})
  list(TRANSFORM headers REPLACE "(.+)" "<\\1>")
  add_library(${name} OBJECT EXCLUDE_FROM_ALL ${PROJECT_BINARY_DIR}/empty.cpp)
  target_compile_options(${name} PRIVATE -O${level})
  target_include_directories(${name} PRIVATE ${PROJECT_SOURCE_DIR}/include)
  target_precompile_headers(${name} PRIVATE ${headers})
  add_dependencies(ingot_headers ${name})
  # A precompiled header holds its own path, so it is never cached. ccache compares this list in its place, and finds
  # the headers' contents among a source's dependencies.
  set_target_properties(${name} PROPERTIES CXX_COMPILER_LAUNCHER "")
  file(CONFIGURE OUTPUT CMakeFiles/${name}.dir/cmake_pch.hxx.pch.sum CONTENT "${headers}")
endfunction()

foreach(level 0 1 2)
  ingot_precompile(ingot_headers_O${level} ${level})
endforeach()

# ingot_optimize(LEVEL target... [PRECOMPILE header...]) compiles targets at that level:
#   2  what runs a model, or goes over its data
#   1  what goes over a whole graph
#   0  what runs once for a node or a kernel, and tests
# More headers take seconds to precompile, which pays from about a dozen sources on. The first target must see them.
function(ingot_optimize level)
  cmake_parse_arguments(PARSE_ARGV 1 given "" "" PRECOMPILE)
  set(headers ingot_headers_O${level})
  if(given_PRECOMPILE)
    list(GET given_UNPARSED_ARGUMENTS 0 first)
    set(headers ${first}_headers)
    ingot_precompile(${headers} ${level} ${given_PRECOMPILE})
    target_include_directories(${headers} PRIVATE $<TARGET_PROPERTY:${first},INCLUDE_DIRECTORIES>)
  endif()
  foreach(target IN LISTS given_UNPARSED_ARGUMENTS)
    target_compile_options(${target} PRIVATE -O${level})
    target_precompile_headers(${target} REUSE_FROM ${headers})
  endforeach()
endfunction()
