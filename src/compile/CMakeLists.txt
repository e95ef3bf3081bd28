ingot_part(compile IN ingot OPTIMIZE 0 USES quantize ref cpu cuda hip sim)
