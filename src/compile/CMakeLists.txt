ingot_part(compile IN ingot USES ref cpu cuda hip sim)
