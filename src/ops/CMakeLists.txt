ingot_part(ops IN ingot OPTIMIZE 2 USES ir
  UNOPTIMIZED control/*.cpp recurrent/*.cpp sampling/*.cpp selection/*.cpp spellings/*.cpp
  PRECOMPILE src/ir/op_registry.hpp src/ops/building.hpp src/ops/evaluation.hpp src/ops/shape_rules.hpp)
