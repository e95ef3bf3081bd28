ingot_part(cpu IN ingot USES fused)
