ingot_part(ops IN ingot USES ir)
