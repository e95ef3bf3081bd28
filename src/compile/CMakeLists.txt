ingot_part(compile IN ingot OPTIMIZE 0 USES ref cpu cuda hip sim)
