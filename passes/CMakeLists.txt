ingot_part(passes IN ingot OPTIMIZE 1 USES ops)
