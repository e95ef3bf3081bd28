ingot_part(ops IN ingot OPTIMIZE 2 USES ir)
