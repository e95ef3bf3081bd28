ingot_part(hip IN ingot OPTIMIZE 0 USES gpu)
