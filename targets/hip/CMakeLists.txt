ingot_part(hip IN ingot USES gpu)
