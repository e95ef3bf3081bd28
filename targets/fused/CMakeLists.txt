ingot_part(fused IN ingot USES passes kernel runtime)
