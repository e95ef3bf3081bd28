ingot_part(sim IN ingot OPTIMIZE 2 USES cuda hip runtime
  PRECOMPILE targets/sim/block.hpp)

target_link_libraries(ingot_sim_part PRIVATE Boost::context)
target_link_libraries(ingot PRIVATE Boost::context)
