# What cmake --install and the wheel hold. The component `runtime` is whole by itself; `compiler` adds to it.
include(CMakePackageConfigHelpers)

set(package_folder ${CMAKE_INSTALL_LIBDIR}/cmake/ingot)
set(bundle_folder ${CMAKE_INSTALL_LIBDIR}/ingot)
file(RELATIVE_PATH lib_from_bin ${CMAKE_INSTALL_FULL_BINDIR} ${CMAKE_INSTALL_FULL_LIBDIR})
set_target_properties(ingot_runtime ingot ingot_verify PROPERTIES INSTALL_RPATH "$ORIGIN;$ORIGIN/ingot")
set_target_properties(ingot_driver PROPERTIES INSTALL_RPATH "$ORIGIN/${lib_from_bin};$ORIGIN/${lib_from_bin}/ingot")
set_target_properties(ingot_runtime PROPERTIES EXPORT_NAME runtime)
set_target_properties(ingot_verify PROPERTIES EXPORT_NAME verify)

install(TARGETS ingot_runtime EXPORT ingot-runtime COMPONENT runtime INCLUDES DESTINATION ${CMAKE_INSTALL_INCLUDEDIR})
install(DIRECTORY ${PROJECT_SOURCE_DIR}/include/ingot TYPE INCLUDE COMPONENT runtime)
install(FILES ${PROJECT_SOURCE_DIR}/LICENSE TYPE DOC COMPONENT runtime)
install(TARGETS ingot ingot_verify EXPORT ingot-compiler COMPONENT compiler)
install(TARGETS ingot_driver COMPONENT compiler)
if(TARGET ingot_onnxruntime)
  set_target_properties(ingot_onnxruntime PROPERTIES INSTALL_RPATH "$ORIGIN;$ORIGIN/ingot")
  install(TARGETS ingot_onnxruntime DESTINATION ${CMAKE_INSTALL_LIBDIR} COMPONENT compiler)
endif()

write_basic_package_version_file(ingot-config-version.cmake COMPATIBILITY SameMinorVersion)
install(FILES ingot-config.cmake ${CMAKE_CURRENT_BINARY_DIR}/ingot-config-version.cmake
  DESTINATION ${package_folder} COMPONENT runtime)
foreach(component runtime compiler)
  install(EXPORT ingot-${component} NAMESPACE ingot:: DESTINATION ${package_folder} COMPONENT ${component})
endforeach()

# The paths are relative to the file, so that an installed tree can be moved.
function(ingot_pkg_config name library requires description component)
  file(RELATIVE_PATH headers ${CMAKE_INSTALL_FULL_LIBDIR} ${CMAKE_INSTALL_FULL_INCLUDEDIR})
  configure_file(ingot.pc.in ${name}.pc @ONLY)
  install(FILES ${CMAKE_CURRENT_BINARY_DIR}/${name}.pc DESTINATION ${CMAKE_INSTALL_LIBDIR}/pkgconfig
    COMPONENT ${component})
endfunction()
ingot_pkg_config(ingot-runtime ingot_runtime "" "Runs executables that Ingot compiled" runtime)
ingot_pkg_config(ingot ingot ingot-runtime "A graph compiler for neural-network inference" compiler)
ingot_pkg_config(ingot-verify ingot_verify ingot "Compares Ingot's targets with its reference" compiler)

option(INGOT_BUNDLE_LIBRARIES "Install Protobuf and the other shared libraries that Ingot needs" ON)
option(INGOT_BUNDLE_CXX_LIBRARY "Among them the toolchain's libstdc++, if that is not the system's" ON)
if(INGOT_BUNDLE_LIBRARIES)
  function(ingot_bundle library component)
    install(CODE "include(\"${CMAKE_CURRENT_SOURCE_DIR}/bundle.cmake\")
      ingot_bundle_needs(\"$<TARGET_FILE:${library}>\" \"${bundle_folder}\" ${INGOT_BUNDLE_CXX_LIBRARY})"
      COMPONENT ${component})
  endfunction()
  ingot_bundle(ingot_runtime runtime)
  ingot_bundle(ingot compiler)
endif()

# In a wheel, the prefix is the Python package's folder.
if(SKBUILD)
  if(NOT TARGET ingot_python)
    message(FATAL_ERROR "The wheel needs nanobind, and the headers of ${Python_EXECUTABLE} (python3-dev on Debian)")
  endif()
  set_target_properties(ingot_python PROPERTIES
    INSTALL_RPATH "$ORIGIN/${CMAKE_INSTALL_LIBDIR};$ORIGIN/${bundle_folder}")
  install(TARGETS ingot_python DESTINATION .)
  find_program(PATCHELF patchelf REQUIRED)
  install(CODE "include(\"${CMAKE_CURRENT_SOURCE_DIR}/bundle.cmake\")
    ingot_rename_bundled(\"${PATCHELF}\" \"${bundle_folder}\")")
endif()
