ingot_part(cuda IN ingot USES gpu)
