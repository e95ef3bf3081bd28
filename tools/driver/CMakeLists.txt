file(GLOB sources CONFIGURE_DEPENDS *.cpp)
add_executable(ingot_driver ${sources})
set_target_properties(ingot_driver PROPERTIES OUTPUT_NAME ingot)
target_link_libraries(ingot_driver PRIVATE ingot::ingot ingot::verify)
target_compile_definitions(ingot_driver PRIVATE INGOT_VERSION="${PROJECT_VERSION}")

# Optimising CLI11 and the JSON library takes long, and gains nothing.
set_source_files_properties(main.cpp report_json.cpp PROPERTIES COMPILE_OPTIONS -O0)
