ingot_part(passes IN ingot OPTIMIZE 1 USES ops
  PRECOMPILE passes/analysis/graph_facts.hpp src/ops/primitives.hpp)
