add_library(ingot_verify SHARED)
add_library(ingot::verify ALIAS ingot_verify)
target_link_libraries(ingot_verify PUBLIC ingot)
target_link_options(ingot_verify PRIVATE LINKER:--no-undefined)
ingot_part(verify IN ingot_verify USES passes runtime)

# Optimising CLI11 takes long, and gains nothing.
set_source_files_properties(verify_main.cpp PROPERTIES COMPILE_OPTIONS -O0)
