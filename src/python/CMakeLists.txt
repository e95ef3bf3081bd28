# The package is assembled in build/python/ingot, for the interpreter that Python_EXECUTABLE names.
find_package(Python 3.10 QUIET COMPONENTS Interpreter Development.Module OPTIONAL_COMPONENTS Development.SABIModule)
if(Python_FOUND)
  execute_process(COMMAND ${Python_EXECUTABLE} -m nanobind --cmake_dir
    OUTPUT_VARIABLE nanobind_folder OUTPUT_STRIP_TRAILING_WHITESPACE ERROR_QUIET)
endif()
if(NOT nanobind_folder)
  message(STATUS "Skipping the Python module: set Python_EXECUTABLE to a Python that has its headers and nanobind")
  return()
endif()
find_package(nanobind CONFIG REQUIRED PATHS ${nanobind_folder} NO_DEFAULT_PATH)

set(package ${PROJECT_BINARY_DIR}/python/ingot)
# A domain of its own keeps Ingot's translation of exceptions away from other nanobind modules.
# From Python 3.12 on it keeps to the stable ABI, so one build serves all later versions.
nanobind_add_module(ingot_python STABLE_ABI NB_DOMAIN ingot NB_SUPPRESS_WARNINGS
  builder.cpp module.cpp options.cpp pipeline.cpp sessions.cpp sizes.cpp tensors.cpp)
target_compile_definitions(ingot_python PRIVATE INGOT_VERSION="${PROJECT_VERSION}")
target_link_libraries(ingot_python PRIVATE ingot)
set_target_properties(ingot_python PROPERTIES OUTPUT_NAME _native LIBRARY_OUTPUT_DIRECTORY ${package})

# The tools for writers of passes.
file(GLOB rewriting CONFIGURE_DEPENDS rewriting/*.cpp)
target_sources(ingot_python PRIVATE ${rewriting})
target_link_libraries(ingot_python PRIVATE ingot::verify)

file(MAKE_DIRECTORY ${package})
# As in the wheel.
file(CREATE_LINK ${CMAKE_LIBRARY_OUTPUT_DIRECTORY} ${package}/lib SYMBOLIC)
file(GLOB files CONFIGURE_DEPENDS ingot/*.py ingot/*.pyi ingot/py.typed ingot/torch_backend)
foreach(file ${files})
  cmake_path(GET file FILENAME name)
  file(CREATE_LINK ${file} ${package}/${name} SYMBOLIC)
endforeach()
