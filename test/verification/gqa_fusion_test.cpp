#include "test/verify/gqa_program.hpp"

#include <doctest/doctest.h>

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

} // namespace
} // namespace ingot::test
