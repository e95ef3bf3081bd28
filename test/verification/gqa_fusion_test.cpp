#include "test/verify/gqa_program.hpp"

#include <doctest/doctest.h>

#include <algorithm>

namespace ingot::test {
namespace {

TEST_CASE("reshape, transpose, the three clips and gqa_rotary_embedding are one kernel") {
    for (const std::int64_t tokens : {1, 5}) {
        const program p = gqa_program{1, 32, 32, tokens, 128, 15, 2048, 0, gqa_stage::rotary}.create();
        for (const std::string name : {"cpu", "cuda:sm_90a", "hip:gfx942"}) {
            CAPTURE(name);
            CHECK(p.compile(make_target(name)).kernels().size() == 1);
        }
    }
}

TEST_CASE("decoding with its rotation and both appends takes at most three kernels") {
    for (gqa_program sizes : {gqa_program{2, 2, 2, 1, 2, 3, 4, 0.5}, gqa_program{1, 32, 32, 1, 128, 15, 2048},
                              gqa_program{1, 32, 8, 1, 128, 15, 2048},
                              gqa_program{1, 2, 2, 1, 2, 4, 8, 0.5, gqa_stage::attention, true, 2}}) {
        for (const bool clips : {true, false}) {
            sizes.clip_lengths = clips;
            for (const std::string name : {"cpu", "cuda:sm_90a", "hip:gfx942"}) {
                INFO(name, " with ", sizes.kv_heads, " heads of ", sizes.rows, " keys");
                const program p = sizes.create().optimize(make_target(name));
                CHECK(std::ranges::count(p.get_main_module()->instructions(), "fused", &instruction::name) <= 3);
            }
        }
    }
}

} // namespace
} // namespace ingot::test
