ingot_part(kernel IN ingot USES base)
