ingot_part(ir IN ingot OPTIMIZE 1 USES base)
