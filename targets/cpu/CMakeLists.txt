ingot_part(cpu IN ingot OPTIMIZE 2 USES codegen UNOPTIMIZED *.cpp)
