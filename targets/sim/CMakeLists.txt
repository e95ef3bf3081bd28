ingot_part(sim IN ingot OPTIMIZE 2 USES cuda hip runtime)

# Debian has a static Boost.Context, and conda-forge only a shared one.
find_library(BOOST_CONTEXT_LIBRARY NAMES libboost_context.a boost_context NAMES_PER_DIR REQUIRED)
if(BOOST_CONTEXT_LIBRARY MATCHES "\\.a$")
  set(Boost_USE_STATIC_LIBS ON)
endif()
find_package(Boost REQUIRED CONFIG COMPONENTS context)
target_link_libraries(ingot_sim_part PRIVATE Boost::context)
target_link_libraries(ingot PRIVATE Boost::context)
