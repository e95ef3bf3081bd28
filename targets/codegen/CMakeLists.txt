ingot_part(codegen IN ingot OPTIMIZE 1 USES passes kernel runtime)
