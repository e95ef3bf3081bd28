ingot_part(base IN ingot_runtime OPTIMIZE 2)

# Only stack.cpp needs Boost's headers.
set_source_files_properties(stack.cpp PROPERTIES INCLUDE_DIRECTORIES "${Boost_INCLUDE_DIRS}")
target_link_libraries(ingot_base_part INTERFACE $<LINK_ONLY:Boost::context>)
target_link_libraries(ingot_runtime PRIVATE Boost::context)
