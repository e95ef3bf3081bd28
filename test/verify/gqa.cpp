#include "test/verify/gqa_program.hpp"

#include <ingot/verify_program.hpp>

namespace ingot::test {
namespace {

// batch, heads, key and value heads, tokens, head size, past, cache rows, scale
const std::map<std::string, gqa_program> programs{
    {"decode_small", {2, 2, 2, 1, 2, 3, 4, 0.5}},
    {"decode", {1, 32, 32, 1, 128, 15, 2048}},
    {"rotary_only", {1, 32, 32, 1, 128, 15, 2048, 0, gqa_stage::rotary}},
    {"grouped", {1, 32, 8, 1, 128, 15, 2048}},
    {"prefill_small", {1, 2, 2, 2, 2, 2, 4, 0.5}},
    {"prefill", {1, 32, 32, 5, 128, 5, 2048, 1}},
    {"no_rotary", {1, 32, 32, 5, 128, 5, 1024, 0, gqa_stage::attention, false}},
    {"concat_only", {2, 32, 32, 1, 128, 15, 2048, 0, gqa_stage::concat}},
    {"concat_only_small", {1, 14, 2, 1, 8, 4, 8, 0, gqa_stage::concat}},
    {"local_prefill", {1, 2, 2, 4, 2, 4, 6, 0.5, gqa_stage::attention, true, 2}},
    {"local_decode", {1, 2, 2, 1, 2, 4, 8, 0.5, gqa_stage::attention, true, 2}},
};

/// The same program with at least two sequences, whose lengths are data: the cache's last row, and a short one.
verify_case with_unequal_lengths(const std::string& name, gqa_program sizes) {
    sizes.clip_lengths = false;
    sizes.batch = 2;
    const auto get_inputs = [=] {
        const std::vector<std::int64_t> lengths{sizes.rows - 1, sizes.past / 2};
        return parameter_map{{"slk", argument::from_values(shape{int32_type, {2, 1}}, lengths)}};
    };
    return {name, [=] { return sizes.create(); }, "gqa", {}, get_inputs};
}

bool register_all() {
    for (const auto& [name, sizes] : programs) {
        register_verify_case({"gqa/" + name, [&sizes] { return sizes.create(); }, "gqa"});
        register_verify_case(with_unequal_lengths("gqa/" + name + "/unequal", sizes));
    }
    return true;
}

[[maybe_unused]] const bool registered = register_all();

} // namespace
} // namespace ingot::test
