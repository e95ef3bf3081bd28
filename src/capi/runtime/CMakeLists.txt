ingot_part(capi_runtime IN ingot_runtime OPTIMIZE 1)
set_source_files_properties(handles.cpp PROPERTIES COMPILE_DEFINITIONS INGOT_VERSION="${PROJECT_VERSION}")
