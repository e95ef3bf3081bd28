# find_package(ingot) gives ingot::runtime and, where the compiler is installed, ingot::ingot and ingot::verify.
# The components are `runtime` and `compiler`.
foreach(_ingot_component runtime compiler)
  if(EXISTS "${CMAKE_CURRENT_LIST_DIR}/ingot-${_ingot_component}.cmake")
    include("${CMAKE_CURRENT_LIST_DIR}/ingot-${_ingot_component}.cmake")
    set(ingot_${_ingot_component}_FOUND TRUE)
  endif()
endforeach()

foreach(_ingot_component IN LISTS ingot_FIND_COMPONENTS)
  if(ingot_FIND_REQUIRED_${_ingot_component} AND NOT ingot_${_ingot_component}_FOUND)
    set(ingot_FOUND FALSE)
    set(ingot_NOT_FOUND_MESSAGE "Ingot's component ${_ingot_component} is not installed")
  endif()
endforeach()
unset(_ingot_component)
