ingot_part(capi_compiler IN ingot USES capi_runtime)
