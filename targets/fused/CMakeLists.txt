ingot_part(fused IN ingot OPTIMIZE 1 USES passes kernel runtime)
