ingot_part(ref IN ingot OPTIMIZE 2 USES ops runtime)
