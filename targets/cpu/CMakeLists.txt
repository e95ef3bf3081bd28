ingot_part(cpu IN ingot OPTIMIZE 0 USES fused)
