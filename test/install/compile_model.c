/* Usage: compile_model MODEL.onnx FILE.ingot
 * Parses, compiles and saves from C, with options of both kinds. */
#include <ingot/ingot.h>

#include <stdio.h>

int main(int argc, char** argv) {
    ingot_onnx_options* reading = NULL;
    ingot_compile_options* compiling = NULL;
    ingot_program* program = NULL;
    ingot_executable* exe = NULL;
    const int failed =
        argc != 3 || ingot_onnx_options_create(&reading) || ingot_onnx_options_set_dim_range(reading, "batch", 2, 2) ||
        ingot_onnx_options_add_output(reading, "logits") || ingot_parse_onnx(argv[1], reading, &program) ||
        ingot_compile_options_create(&compiling) || ingot_compile_options_set_use_cache(compiling, 0) ||
        ingot_compile(program, "cpu", compiling, &exe) || ingot_executable_save(exe, argv[2]);
    if (failed)
        fprintf(stderr, "error: %s\n", ingot_last_error());
    ingot_executable_destroy(exe);
    ingot_program_destroy(program);
    ingot_compile_options_destroy(compiling);
    ingot_onnx_options_destroy(reading);
    return failed;
}
