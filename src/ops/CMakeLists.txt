ingot_part(ops IN ingot OPTIMIZE 2 USES ir
  PRECOMPILE src/ir/op_registry.hpp src/ops/building.hpp src/ops/evaluation.hpp src/ops/shape_rules.hpp)
