ingot_part(runtime IN ingot_runtime USES base)

find_package(TBB REQUIRED COMPONENTS tbb)
target_link_libraries(ingot_runtime_part PRIVATE TBB::tbb)
target_link_libraries(ingot_runtime PRIVATE TBB::tbb ${CMAKE_DL_LIBS})
# A packed build has oneTBB beside this library.
set_target_properties(ingot_runtime PROPERTIES BUILD_RPATH $ORIGIN)
