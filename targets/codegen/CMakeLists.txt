ingot_part(codegen IN ingot OPTIMIZE 1 USES passes kernel runtime
  PRECOMPILE src/ops/primitives.hpp targets/codegen/backend.hpp targets/codegen/emitter.hpp)
