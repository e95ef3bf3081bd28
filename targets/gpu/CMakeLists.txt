ingot_part(gpu IN ingot OPTIMIZE 2 USES codegen
  UNOPTIMIZED *.cpp arch/*.cpp tile/*.cpp gemm/*.cpp conv/*.cpp attention/*.cpp reduce/*.cpp map/*.cpp sort/*.cpp
    fft/*.cpp recurrent/*.cpp
  PRECOMPILE src/ops/primitives.hpp targets/codegen/backend.hpp targets/gpu/tile/epilogue.hpp targets/gpu/tile/mma.hpp
    targets/gpu/tile/pipeline.hpp)
