ingot_part(sim IN ingot OPTIMIZE 2 USES cuda hip runtime)

target_link_libraries(ingot_sim_part PRIVATE Boost::context)
target_link_libraries(ingot PRIVATE Boost::context)
