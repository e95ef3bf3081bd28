#include "passes/analysis/paired_reductions.hpp"
#include "passes/fusion/split_reductions.hpp"
#include "test/passes/rewrite.hpp"

namespace {

using namespace ingot;
using namespace ingot::test;

constexpr passes::split_reductions without_clusters{.multiprocessors = 4, .cluster_blocks = 1};
constexpr passes::split_reductions with_clusters{.multiprocessors = 100, .cluster_blocks = 16};

/// Whether the sum is found for the maximum of rows of `x`, from which `shifted` is made.
bool finds_exp_sum(const std::string& shifted, int axis) {
    const program p = parse_text(to_text(R"(x = @param "x" : float[4, 4]  z = @param "z" : float[4, 4]
        m = reduce_max{axes=[1]}(x)  b = multibroadcast{out_lens=[4, 4]}(m)  d = )",
                                         shifted, " e = exp(d) s = reduce_sum{axes=[", axis, "]}(e) @return(m, s)"));
    const std::vector<instruction_ref> results = p.get_main_module()->get_returns();
    return find_exp_sum(results[0]) == results[1];
}

} // namespace

TEST_CASE("a long row is cut into parts, and filled up with the identity") {
    check_exact_rewrite({without_clusters}, R"(x = @param "x" : int32[1, 70001] y = reduce_min{axes=[1]}(x))", R"(
        x = @param "x" : int32[1, 70001]
        p = pad{pads=[0, 0, 0, 15], value=inf}(x)  r = reshape{dims=[1, 8, 8752]}(p)
        a = reduce_min{axes=[-1]}(r)  b = reduce_min{axes=[-2]}(a)  y = reshape{dims=[1, 1]}(b))");
}

TEST_CASE("rows stay whole where they are short, many, or shared by a cluster") {
    check_unchanged({without_clusters}, R"(x = @param "x" : float[1, 60000] y = reduce_sum{axes=[1]}(x))");
    check_unchanged({without_clusters}, R"(x = @param "x" : float[4, 900000] y = reduce_sum{axes=[1]}(x))");
    check_unchanged({without_clusters}, R"(x = @param "x" : float[n, 900000] y = reduce_sum{axes=[1]}(x))");
    check_unchanged({with_clusters}, R"(x = @param "x" : float[1, 900000] y = reduce_sum{axes=[1]}(x))");
}

TEST_CASE("very long rows are cut even where their clusters would fill the chip once") {
    program p = parse_text(R"(x = @param "x" : float[64, 16, 384, 4096] y = reduce_sum{axes=[0, 2, 3]}(x))");
    run_passes(p, {with_clusters});
    CHECK(std::ranges::count(p.get_main_module()->instructions(), "reduce_sum", &instruction::name) == 2);
}

TEST_CASE("a norm over a symbolic length stays one kernel") {
    check_unchanged({without_clusters}, R"(x = @param "x" : float[1, n]
        s = reduce_sum{axes=[1]}(x)  b = multibroadcast{out_lens=[1, n]}(s)  y = div(x, b))");
}

TEST_CASE("a variance pairs with a sum only if its centre is the mean of the same elements") {
    const auto pairs = [](const std::string& number, const std::string& mean, const std::string& square) {
        const program p = parse_text(to_text(R"(x = @param "x" : float[3, 4]  s = reduce_sum{axes=[1]}(x)
            k = @literal float[] {)",
                                             number, "} n = multibroadcast{out_lens=[3, 1]}(k) m = ", mean,
                                             " b = multibroadcast{out_lens=[3, 4]}(m) d = sub(x, b) q = ", square,
                                             " v = reduce_sum{axes=[1]}(q) @return(s, v)"));
        const std::vector<instruction_ref> results = p.get_main_module()->get_returns();
        return find_squared_deviations(results[0]) == results[1];
    };
    CHECK(pairs("4", "div(s, n)", "mul(d, d)"));
    CHECK(pairs("0.25", "mul(s, n)", "mul(d, d)"));
    CHECK_FALSE(pairs("3", "div(s, n)", "mul(d, d)"));
    CHECK_FALSE(pairs("4", "mul(s, n)", "mul(d, d)"));
    CHECK_FALSE(pairs("4", "div(n, s)", "mul(d, d)"));
    CHECK_FALSE(pairs("4", "div(s, n)", "mul(d, x)"));
}

TEST_CASE("a sum pairs with a maximum only if it is of the same elements, along the same axes") {
    CHECK(finds_exp_sum("sub(x, b)", 1));
    CHECK(finds_exp_sum("sub(x, b)", -1));
    CHECK_FALSE(finds_exp_sum("sub(x, b)", 0));
    CHECK_FALSE(finds_exp_sum("sub(b, x)", 1));
    CHECK_FALSE(finds_exp_sum("sub(z, b)", 1));
    CHECK_FALSE(finds_exp_sum("add(x, b)", 1));
}

TEST_CASE("rows that lie interleaved in short runs are reduced across those first") {
    const auto first_kept = [](const passes::split_reductions& chip, const std::string& dims) {
        program p = parse_text("x = @param \"x\" : int32" + dims + " y = reduce_sum{axes=[0, 2]}(x)");
        run_passes(p, {chip});
        const std::vector<instruction_ref> all = p.get_main_module()->instructions();
        return (*std::ranges::find(all, "reduce_sum", &instruction::name))->dims().front();
    };
    CHECK(first_kept(with_clusters, "[8192, 32, 4]") == 128);
    CHECK(first_kept(with_clusters, "[512, 32, 64]") == 1);
    CHECK(first_kept(with_clusters, "[1024, 32, 4]") == 1);
    CHECK(first_kept(passes::split_reductions::for_threads(), "[1024, 32, 4]") == 128);
    CHECK(first_kept(passes::split_reductions::for_threads(), "[1024, 4, 32]") == 1);
}
