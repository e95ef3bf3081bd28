ingot_part(passes IN ingot USES ops)
