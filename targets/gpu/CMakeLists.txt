ingot_part(gpu IN ingot OPTIMIZE 0 USES fused)
