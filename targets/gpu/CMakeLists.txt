ingot_part(gpu IN ingot USES fused)
