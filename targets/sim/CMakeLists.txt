ingot_part(sim IN ingot USES cuda hip runtime)

set(Boost_USE_STATIC_LIBS ON)
find_package(Boost REQUIRED CONFIG COMPONENTS context)
target_link_libraries(ingot_sim_part PRIVATE Boost::context)
target_link_libraries(ingot PRIVATE Boost::context)
