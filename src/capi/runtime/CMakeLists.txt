ingot_part(capi_runtime IN ingot_runtime)
set_source_files_properties(handles.cpp PROPERTIES COMPILE_DEFINITIONS INGOT_VERSION="${PROJECT_VERSION}")
