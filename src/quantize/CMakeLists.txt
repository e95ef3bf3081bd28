ingot_part(quantize IN ingot OPTIMIZE 2 USES passes runtime UNOPTIMIZED layers.cpp quantize.cpp sample_runner.cpp shortcuts.cpp)
