ingot_part(ir IN ingot USES base)
