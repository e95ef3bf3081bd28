ingot_part(cuda IN ingot OPTIMIZE 0 USES gpu)
