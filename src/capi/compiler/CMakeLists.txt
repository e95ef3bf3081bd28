ingot_part(capi_compiler IN ingot OPTIMIZE 0 USES capi_runtime)
