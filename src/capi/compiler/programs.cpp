#include "src/capi/compiler/options.hpp"
#include "src/capi/runtime/handles.hpp"

using namespace ingot;
using namespace ingot::capi;

struct ingot_program {
    program held;
};

namespace {

auto& edit(auto* options) { return required(options, "options")->held; }

auto or_defaults(const auto* options) { return options != nullptr ? options->held : decltype(options->held){}; }

ingot_status set_by_name(auto* options, const char* name, const char* key, const char* value) {
    return guarded([&] {
        option_setting setting{required(name, "name"), required(value, "value")};
        if (key != nullptr)
            setting.key = key;
        set_option(edit(options), setting);
    });
}

std::vector<std::int64_t> integers_of(const std::int64_t* first, std::size_t count, std::string_view name) {
    const std::span<const std::int64_t> all = list_of(first, count, name);
    return {all.begin(), all.end()};
}

quantization quantization_of(ingot_quantization how) {
    switch (how) {
    case INGOT_QUANTIZATION_NONE:
        return quantization::none;
    case INGOT_QUANTIZATION_INT8:
        return quantization::int8;
    case INGOT_QUANTIZATION_FP8:
        return quantization::fp8;
    case INGOT_QUANTIZATION_INT4_WEIGHTS:
        return quantization::int4_weights;
    }
    throw invalid_argument(to_text("there is no quantisation ", static_cast<int>(how)));
}

} // namespace

ingot_status ingot_onnx_options_create(ingot_onnx_options** options) {
    return create(options, [] { return onnx_options{}; });
}

void ingot_onnx_options_destroy(ingot_onnx_options* options) { delete options; }

ingot_status ingot_onnx_options_set(ingot_onnx_options* options, const char* name, const char* key, const char* value) {
    return set_by_name(options, name, key, value);
}

ingot_status ingot_onnx_options_set_input_dims(ingot_onnx_options* options, const char* input, const int64_t* dims,
                                               size_t rank) {
    return guarded([&] { edit(options).map_input_dims[required(input, "input")] = integers_of(dims, rank, "dims"); });
}

ingot_status ingot_onnx_options_set_dim_range(ingot_onnx_options* options, const char* name, int64_t low,
                                              int64_t high) {
    return guarded(
        [&] { edit(options).dim_params[required(name, "name")] = low == high ? dim_param(low) : interval{low, high}; });
}

ingot_status ingot_onnx_options_set_input_values(ingot_onnx_options* options, const char* input, const int64_t* values,
                                                 size_t count) {
    return guarded(
        [&] { edit(options).input_values[required(input, "input")] = integers_of(values, count, "values"); });
}

ingot_status ingot_onnx_options_set_any_sizes(ingot_onnx_options* options, int wanted) {
    return guarded([&] { edit(options).any_sizes = wanted != 0; });
}

ingot_status ingot_onnx_options_add_output(ingot_onnx_options* options, const char* name) {
    return guarded([&] { edit(options).outputs.emplace_back(required(name, "name")); });
}

ingot_status ingot_parse_onnx(const char* path, const ingot_onnx_options* options, ingot_program** program) {
    return create(program, [&] { return parse_onnx(required(path, "path"), or_defaults(options)); });
}

ingot_status ingot_parse_onnx_buffer(const void* bytes, size_t size, const ingot_onnx_options* options,
                                     ingot_program** program) {
    return create(program, [&] { return parse_onnx_buffer(bytes_of(bytes, size), or_defaults(options)); });
}

ingot_status ingot_parse_text(const char* text, ingot_program** program) {
    return create(program, [&] { return parse_text(required(text, "text")); });
}

void ingot_program_destroy(ingot_program* program) { delete program; }

ingot_status ingot_compile_options_create(ingot_compile_options** options) {
    return create(options, [] { return compile_options{}; });
}

void ingot_compile_options_destroy(ingot_compile_options* options) { delete options; }

ingot_status ingot_compile_options_set(ingot_compile_options* options, const char* name, const char* key,
                                       const char* value) {
    return set_by_name(options, name, key, value);
}

ingot_status ingot_compile_options_set_precision(ingot_compile_options* options, ingot_type precision) {
    return guarded([&] { edit(options).precision = from_c(precision); });
}

ingot_status ingot_compile_options_set_quantize(ingot_compile_options* options, ingot_quantization how) {
    return guarded([&] { edit(options).quantize = quantization_of(how); });
}

ingot_status ingot_compile_options_set_weight_group_size(ingot_compile_options* options, int64_t size) {
    return guarded([&] { edit(options).weight_group_size = size; });
}

ingot_status ingot_compile_options_set_tf32(ingot_compile_options* options, int allowed) {
    return guarded([&] { edit(options).tf32 = allowed != 0; });
}

ingot_status ingot_compile_options_set_exhaustive_tune(ingot_compile_options* options, int wanted) {
    return guarded([&] { edit(options).exhaustive_tune = wanted != 0; });
}

ingot_status ingot_compile_options_set_use_cache(ingot_compile_options* options, int wanted) {
    return guarded([&] { edit(options).use_cache = wanted != 0; });
}

ingot_status ingot_compile_options_add_keep_fp32(ingot_compile_options* options, const char* nodes) {
    return guarded([&] { edit(options).keep_fp32.emplace_back(required(nodes, "nodes")); });
}

ingot_status ingot_compile_options_add_tie(ingot_compile_options* options, const char* outputs, const char* inputs) {
    return guarded([&] { edit(options).tie[required(outputs, "outputs")] = required(inputs, "inputs"); });
}

ingot_status ingot_compile_options_add_calibration(ingot_compile_options* options, const ingot_input* inputs,
                                                   size_t input_count) {
    return guarded([&] { edit(options).calibration.push_back(from_c(inputs, input_count)); });
}

ingot_status ingot_compile(const ingot_program* program, const char* target, const ingot_compile_options* options,
                           ingot_executable** executable) {
    return create(executable, [&] {
        const ingot::target chosen = make_target(target != nullptr ? target : "");
        return required(program, "program")->held.compile(chosen, or_defaults(options));
    });
}
