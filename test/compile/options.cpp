#include "src/capi/compiler/options.hpp"

#include <ingot/error.hpp>

#include <doctest/doctest.h>

namespace ingot {
namespace {

/// A setting that takes the option from its default.
option_setting example_of(const option_info& option) {
    const std::string name{option.name};
    switch (option.kind) {
    case option_kind::boolean:
        return {name, option.default_text == "true" ? "false" : "true"};
    case option_kind::integer:
        return {name, to_text(std::stoll(option.default_text) + 16)};
    case option_kind::choice:
        return {name, option.flags.back().name.substr(2)};
    case option_kind::name_map:
        return {name, "a=b", "c=d"};
    case option_kind::integers_map:
    case option_kind::range_map:
    case option_kind::ranges_map:
        return {name, "2 5", "key"};
    case option_kind::range:
        return {name, "2 5"};
    default:
        return {name, "a name"};
    }
}

template <class Handle>
void check_each_row(ingot_status (*set)(Handle*, const char*, const char*, const char*)) {
    for (const option_info& option : list_options<decltype(Handle::held)>()) {
        if (option.kind == option_kind::samples)
            continue;
        const option_setting wanted = example_of(option);
        Handle handle;
        CHECK(set(&handle, wanted.name.c_str(), wanted.key ? wanted.key->c_str() : nullptr, wanted.text.c_str()) ==
              INGOT_OK);
        CHECK(to_text(changed_options(handle.held)) == to_text(std::vector{wanted}));
    }
}

TEST_CASE("C sets each option by its name, and no other with it") {
    check_each_row(ingot_compile_options_set);
    check_each_row(ingot_onnx_options_set);
}

TEST_CASE("C has a function for each option that takes tensors") {
    ingot_compile_options handle;
    REQUIRE(ingot_compile_options_add_calibration(&handle, nullptr, 0) == INGOT_OK);
    std::vector<option_setting> expected;
    for (const option_info& option : list_options<compile_options>())
        if (option.kind == option_kind::samples)
            expected.push_back({std::string{option.name}, "1"});
    CHECK(to_text(changed_options(handle.held)) == to_text(expected));
}

TEST_CASE("settings reach their fields, and a later choice replaces an earlier one") {
    compile_options options;
    set_option(options, {"precision", "int4+bf16"});
    set_option(options, {"use_cache", "false"});
    set_option(options, {"tie", "past", "present"});
    CHECK(options.precision == bf16_type);
    CHECK(options.quantize == quantization::int4_weights);
    CHECK_FALSE(options.use_cache);
    CHECK(options.tie.at("present") == "past");
    set_option(options, {"precision", "fp8"});
    CHECK(options.precision == float_type);
    CHECK(options.quantize == quantization::fp8);

    onnx_options reading;
    set_option(reading, {"dim_params", "4 4", "batch"});
    set_option(reading, {"input_values", "0 -1", "axes"});
    set_option(reading, {"map_input_dims", "", "scalar"});
    CHECK(std::get<std::int64_t>(reading.dim_params.at("batch")) == 4);
    CHECK(reading.input_values.at("axes") == std::vector<std::int64_t>{0, -1});
    CHECK(reading.map_input_dims.at("scalar").empty());
}

TEST_CASE("a wrong setting is refused with its reason, and changes nothing") {
    ingot_compile_options compiling{{.precision = half_type, .tie = {{"y", "x"}}}};
    ingot_onnx_options reading;
    const auto refused = [](ingot_status status, const char* reason, ingot_status expected = INGOT_ERROR) {
        CHECK(status == expected);
        CHECK(doctest::String(ingot_last_error()) == doctest::Contains(reason));
    };
    const auto set = [&](const char* name, const char* key, const char* value) {
        return ingot_compile_options_set(&compiling, name, key, value);
    };
    refused(set("fast", nullptr, "true"), "no option 'fast'; the options are precision, ");
    refused(set("tf32", nullptr, "yes"), "tf32 takes true or false, not 'yes'");
    refused(set("tf32", "key", "true"), "takes no key");
    refused(set("tie", nullptr, "y=x"), "needs a key");
    refused(set("tie", "y", "z"), "tie['y'] is given more than once");
    refused(set("precision", nullptr, "int8+fp8"), "'fp8' excludes 'int8'");
    refused(set("precision", nullptr, "bf16+"), "no precision ''");
    refused(set("calibration", nullptr, "folder"), "takes tensors");
    for (const char* number : {"", "3x", "1 2", "-1", "9223372036854775808"})
        refused(set("weight_group_size", nullptr, number), "takes integers from 0");
    refused(set("tf32", nullptr, nullptr), "'value' is NULL", INGOT_INVALID_ARGUMENT);
    refused(ingot_onnx_options_set(&reading, "dim_params", "n", "1 2 3"), "the lowest and the highest");
    refused(ingot_onnx_options_set(&reading, "dim_params", "n", "2 1"), "empty range");
    CHECK(to_text(changed_options(compiling.held)) == "[precision=fp16, tie[y]=x]");
    CHECK(changed_options(reading.held).empty());
}

} // namespace
} // namespace ingot
