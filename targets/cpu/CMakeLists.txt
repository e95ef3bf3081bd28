ingot_part(cpu IN ingot OPTIMIZE 2 USES codegen UNOPTIMIZED *.cpp
  PRECOMPILE targets/codegen/backend.hpp targets/cpu/loops.hpp)
