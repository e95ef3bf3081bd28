# Runs while installing.
cmake_policy(VERSION 3.25)

# Installs the shared libraries that one of Ingot's needs, other than those that every Linux has. A C++
# library that is not the system's comes too, if `with_cxx` is on.
function(ingot_bundle_needs library folder with_cxx)
  if(with_cxx)
    set(cxx_folder "^(/usr)?/lib.*")
  endif()
  file(GET_RUNTIME_DEPENDENCIES LIBRARIES "${library}" RESOLVED_DEPENDENCIES_VAR needed
    CONFLICTING_DEPENDENCIES_PREFIX ambiguous
    PRE_EXCLUDE_REGEXES "^ld-linux" "^lib(c|m|dl|rt|pthread|gcc_s|z|ingot.*)\\.so"
    POST_EXCLUDE_REGEXES "${cxx_folder}/libstdc\\+\\+")
  foreach(name IN LISTS ambiguous_FILENAMES)
    list(GET ambiguous_${name} 0 first)
    list(APPEND needed "${first}")
  endforeach()

  cmake_path(ABSOLUTE_PATH folder BASE_DIRECTORY "${CMAKE_INSTALL_PREFIX}")
  foreach(file IN LISTS needed)
    # A wheel cannot hold links, so each is a file under the name by which it is asked for.
    cmake_path(GET file FILENAME name)
    file(REAL_PATH "${file}" contents)
    file(INSTALL DESTINATION "${folder}" TYPE FILE RENAME "${name}" FILES "${contents}")
  endforeach()
  set(CMAKE_INSTALL_MANIFEST_FILES "${CMAKE_INSTALL_MANIFEST_FILES}" PARENT_SCOPE)
endfunction()

# A process loads one library for each name, and other Python packages bring other versions of the same libraries. So
# in a wheel, libzstd.so.1 becomes libzstd-ingot.so.1.
function(ingot_rename_bundled patchelf folder)
  set(prefix "$ENV{DESTDIR}${CMAKE_INSTALL_PREFIX}")
  file(GLOB bundled "${prefix}/${folder}/*")
  foreach(file IN LISTS bundled)
    cmake_path(GET file FILENAME name)
    string(REPLACE ".so" "-ingot.so" private "${name}")
    file(RENAME "${file}" "${prefix}/${folder}/${private}")
    execute_process(COMMAND "${patchelf}" --set-soname "${private}" "${prefix}/${folder}/${private}"
      COMMAND_ERROR_IS_FATAL ANY)
    list(APPEND replacements --replace-needed "${name}" "${private}")
  endforeach()

  file(GLOB_RECURSE users "${prefix}/*.so" "${prefix}/*.so.*" "${prefix}/bin/*")
  foreach(file IN LISTS users)
    execute_process(COMMAND "${patchelf}" ${replacements} "${file}" COMMAND_ERROR_IS_FATAL ANY)
  endforeach()
endfunction()
