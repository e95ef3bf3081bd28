ingot_part(base IN ingot_runtime OPTIMIZE 2)
