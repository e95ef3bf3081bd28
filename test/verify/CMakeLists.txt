file(GLOB sources CONFIGURE_DEPENDS *.cpp)
list(FILTER sources EXCLUDE REGEX "/main\\.cpp$")
add_library(ingot_verify_programs OBJECT ${sources})
target_include_directories(ingot_verify_programs PUBLIC ${PROJECT_SOURCE_DIR})
target_link_libraries(ingot_verify_programs PUBLIC ingot::verify)

add_executable(test_verify main.cpp)
target_link_libraries(test_verify PRIVATE ingot_verify_programs)
ingot_optimize(0 ingot_verify_programs test_verify PRECOMPILE test/verify/table.hpp)

# `python -m ingot.check_card` runs it.
if(SKBUILD)
  set_target_properties(test_verify PROPERTIES
    INSTALL_RPATH "$ORIGIN/../${CMAKE_INSTALL_LIBDIR};$ORIGIN/../${CMAKE_INSTALL_LIBDIR}/ingot")
  install(TARGETS test_verify DESTINATION libexec)
elseif(TARGET ingot_python)
  file(CREATE_LINK ${CMAKE_RUNTIME_OUTPUT_DIRECTORY} ${PROJECT_BINARY_DIR}/python/ingot/libexec SYMBOLIC)
endif()
