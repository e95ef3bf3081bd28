ingot_part(ref IN ingot USES ops runtime)
