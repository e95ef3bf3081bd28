#include "targets/gpu/passes/fuse_norms.hpp"

#include "rewrite.hpp"

namespace ingot::test {
namespace {

std::string scaled(const std::string& rows, const std::string& sum, const std::string& columns = "256") {
    return to_text(R"(x = @param "x" : float[)", rows, R"(, 256]  w = @param "w" : float[256, )", columns,
                   "] squares = mul(x, x) total = ", sum, "(squares) factor = rsqrt(total)",
                   " spread = multibroadcast{out_lens=[", rows, ", 256]}(factor) normed = mul(x, spread)",
                   " y = dot(normed, w) ");
}

const std::string row_sum = "reduce_sum{axes=[1]}";

TEST_CASE("fuse_norms: a product of one row takes in its norm") {
    check_exact_rewrite({passes::fuse_norms{}}, scaled("1", row_sum) + "@return(y)",
                        scaled("1", "inline_sum") + "@return(y)");
    const auto kernels = [](const char* target, const std::string& sum) {
        return parse_text(scaled("1", sum) + "@return(y)").compile(make_target(target)).kernels().size();
    };
    CHECK(kernels("cuda:sm_80", row_sum) == 1);
    CHECK(kernels("cpu", row_sum) == 2);
}

TEST_CASE("fuse_norms: any other norm keeps its kernel") {
    const auto stays = [](const std::string& text) { check_unchanged({passes::fuse_norms{}}, text); };
    stays(scaled("2", row_sum) + "@return(y)");
    stays(scaled("n", row_sum) + "@return(y)");
    stays(scaled("1", "reduce_max{axes=[1]}") + "@return(y)");
    stays(scaled("1", row_sum, "8") + "@return(y)");
    stays(scaled("1", row_sum, "n") + "@return(y)");
    stays(scaled("1", row_sum) + "@return(y, normed)");
    stays(scaled("1", row_sum) + "z = add(y, normed) @return(z)");
    stays(scaled("1", row_sum) + "e = exp(normed) z = dot(e, w) @return(y, z)");
}

} // namespace
} // namespace ingot::test
