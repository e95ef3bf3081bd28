#pragma once

#include <ingot/options.hpp>

/// Each option that the driver, Python and C offer, once.
namespace ingot::option_table {

/// One word of a choice.
template <class Options>
struct word {
    std::string_view text;
    /// A word with none gets no flag: it is a default, or another's alias.
    std::string_view help;
    std::string_view needs;
    void (*choose)(Options&);
    void (*reset)(Options&);
    bool (*is_chosen)(const Options&);
};

template <class Options, class T>
Options owner_of(T Options::* field);

/// The word that gives `Field` that value. Words for different fields may be combined.
template <auto Field, auto Value, class Options = decltype(owner_of(Field))>
word<Options> word_for(std::string_view text, std::string_view help = {}, std::string_view needs = {}) {
    return {text,
            help,
            needs,
            [](Options& options) { options.*Field = Value; },
            [](Options& options) { options.*Field = Options{}.*Field; },
            [](const Options& options) { return options.*Field == Value; }};
}

template <class Options>
using words = std::vector<word<Options>>;
using names = std::vector<std::string>;
using name_map = std::map<std::string, std::string>;
using integers_map = std::map<std::string, std::vector<std::int64_t>>;
using range_map = std::map<std::string, dim_param>;
using ranges_map = std::map<std::string, std::vector<interval>>;
using samples = std::vector<parameter_map>;

template <class Options>
struct row {
    std::string_view name;
    /// In the order of `option_kind`.
    std::variant<bool Options::*, std::int64_t Options::*, words<Options>, names Options::*, name_map Options::*,
                 integers_map Options::*, range_map Options::*, samples Options::*, interval Options::*,
                 ranges_map Options::*>
        field;
    std::string_view help;
    /// What a flag leaves out follows from the row: `a_b` is `--a-b`, or `--no-a-b` if it is true by default.
    std::vector<option_flag> flags = std::vector<option_flag>(1);
    /// The lowest value of each of its integers.
    std::int64_t lowest = 0;
    bool changes_results = false;
};

template <class Options>
std::vector<row<Options>> rows();

template <>
inline std::vector<row<compile_options>> rows() {
    using o = compile_options;
    return {
        {.name = "precision",
         .field =
             words<o>{
                 word_for<&o::precision, float_type>("fp32"),
                 word_for<&o::precision, half_type>("fp16", "Run a float32 model in half"),
                 word_for<&o::precision, bf16_type>("bf16", "Run a float32 model in bfloat16"),
                 word_for<&o::quantize, quantization::int8>("int8", "Quantise weights and activations to int8",
                                                            "--calibration-data"),
                 word_for<&o::quantize, quantization::fp8>("fp8", "Quantise weights and activations to FP8",
                                                           "--calibration-data"),
                 word_for<&o::quantize, quantization::int4_weights>("int4-weights",
                                                                    "Quantise matrix weights to 4 bits"),
                 word_for<&o::quantize, quantization::int4_weights>("int4"),
                 word_for<&o::int8_activations, true>("int8-activations",
                                                      "Multiply 4-bit weights by activations in int8"),
                 word_for<&o::fp8_attention, true>("fp8-attention", "Run the attention of long prompts in FP8"),
             },
         .help = "Convert a float32 model: fp16, bf16, int8, fp8, int4-weights, int8-activations, "
                 "fp8-attention, or several such as int8+fp16",
         .changes_results = true},
        {.name = "keep_fp32",
         .field = &o::keep_fp32,
         .help = "Leave the nodes that match these globs unconverted",
         .flags = {{.takes = "GLOB"}},
         .changes_results = true},
        {.name = "calibration",
         .field = &o::calibration,
         .help = "Typical inputs, to measure ranges and errors on; int8 and FP8 need them, and int4 gains",
         .flags = {{"--calibration-data"}},
         .changes_results = true},
        {.name = "weight_group_size",
         .field = &o::weight_group_size,
         .help = "How many 4-bit weights share a scale",
         .flags = {{.needs = "--int4-weights"}},
         .changes_results = true},
        {.name = "tie",
         .field = &o::tie,
         .help = "Write these outputs into these inputs' buffers; * is a wildcard",
         .flags = {{.takes = "OUTPUT=INPUT"}}},
        {.name = "tf32",
         .field = &o::tf32,
         .help = "Let float32 matrix products and convolutions use TF32",
         .changes_results = true},
        {"exhaustive_tune", &o::exhaustive_tune, "Time the tilings of each product on the GPU"},
        {.name = "use_cache",
         .field = &o::use_cache,
         .help = "Read and fill the kernel cache on disk",
         .flags = {{.name = "--no-cache", .help = "Neither read nor fill the kernel cache"}}},
        {"guard_memory", &o::guard_memory, "Check after each call that no kernel wrote outside its buffers"},
    };
}

template <>
inline std::vector<row<onnx_options>> rows() {
    using o = onnx_options;
    return {
        {"map_input_dims", &o::map_input_dims, "Fix all sizes of an input", {{"--input-dim", "@NAME SIZE..."}}},
        {.name = "dim_params",
         .field = &o::dim_params,
         .help = "Fix a named size, or bound it by its lowest and highest value; other sizes stay symbolic",
         .flags = {{"--dim-param", "@NAME SIZE", "Fix a named size"},
                   {"--dim-range", "@NAME LOW HIGH", "Bound a named size"}}},
        {"outputs", &o::outputs, "Return the values of these names in place of the outputs", {{"--output-name"}}},
        {.name = "input_values",
         .field = &o::input_values,
         .help = "Make an input of integers a constant, so that an axis needs no compile at the call",
         .flags = {{"--input-value"}},
         .lowest = std::numeric_limits<std::int64_t>::min()},
        {"any_sizes", &o::any_sizes, "Assume nothing of the sizes: those of one name may differ"},
        {.name = "map_dyn_input_dims",
         .field = &o::map_dyn_input_dims,
         .help = "Give each dimension of an input a lowest and a highest size, even where the file fixes it",
         .flags = {{"--dyn-input-dim"}}},
        {"default_dim_value", &o::default_dim_value, "Fix every size that is left open", {{"--batch"}}},
        {"default_dyn_dim_value",
         &o::default_dyn_dim_value,
         "Bound every size that is left open",
         {{"--default-dyn-dim"}}},
    };
}

} // namespace ingot::option_table
