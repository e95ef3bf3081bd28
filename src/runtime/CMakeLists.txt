ingot_part(runtime IN ingot_runtime USES base)
