#include "passes/analysis/memory_order.hpp"
#include "passes/fusion/split_reductions.hpp"
#include "passes/simplify/repeat_by_broadcast.hpp"
#include "passes/simplify/store_tables.hpp"
#include "targets/cpu/passes/direct_convolutions.hpp"
#include "targets/cpu/passes/keep_channels_first.hpp"
#include "targets/cpu/passes/pad_images.hpp"
#include "targets/cpu/passes/separate_pooling.hpp"
#include "targets/cpu/passes/transpose_results.hpp"

#include "rewrite.hpp"

namespace ingot::test {
namespace {

std::string first(const std::string& dims) { return R"(x = @param "x" : float)" + dims + ' '; }
/// `x` with the channels last in memory; `dims` are in that order.
std::string last(const std::string& dims) {
    return R"(v = @param "v" : float)" + dims + " x = transpose{permutation=[0, 3, 1, 2]}(v) ";
}
std::string convolved(const std::string& filters, const std::string& settings = "") {
    return R"(w = @param "w" : float)" + filters + " y = convolution" + settings + "(x, w)";
}

bool changes(const pass& rewrite, const std::string& text) {
    program p = parse_text(text);
    p.get_main_module()->ensure_return();
    const std::string before = to_text(p);
    run_passes(p, {rewrite});
    return to_text(p) != before;
}

TEST_CASE("the innermost axis follows views, and starts anew at a convolution") {
    const auto axis = [](const std::string& text) {
        const program p = parse_text(text);
        const auto found = estimate_innermost_axis(p.get_main_module()->get_returns().front());
        return found ? static_cast<int>(found->axis) : -1;
    };
    CHECK(axis(first("[2, 8, 5, 1]") + "y = neg(x)") == 2);
    CHECK(axis(last("[2, 5, 6, 8]") + "y = reshape{dims=[2, 2, 4, 30]}(x)") == 2);
    CHECK(axis(first("[2, 8, 5, 6]") + convolved("[4, 8, 1, 1]")) == 1);
    CHECK(axis(first("[2, 8, 5, 6]") + convolved("[8, 1, 3, 3]", "{group=8}")) == 3);
    CHECK(axis(last("[2, 5, 6, 8]") + "y = reduce_sum{axes=[1]}(x)") == -1);
}

TEST_CASE("direct_convolutions: only few filters along lines that fill vectors") {
    const passes::direct_convolutions direct;
    CHECK(changes(direct, first("[1, 16, 9, 40]") + convolved("[3, 16, 3, 3]")));
    CHECK(changes(direct, last("[1, 9, 40, 64]") + convolved("[64, 4, 3, 3]", "{group=16}")));
    CHECK_FALSE(changes(direct, first("[1, 16, 9, 40]") + convolved("[32, 16, 3, 3]")));
    CHECK_FALSE(changes(direct, first("[1, 16, 9, 7]") + convolved("[16, 16, 3, 3]")));
    CHECK_FALSE(changes(direct, first("[1, 512, 9, 40]") + convolved("[3, 512, 3, 3]")));
    CHECK_FALSE(changes(direct, last("[1, 9, 40, 64]") + convolved("[3, 64, 1, 1]")));
    CHECK_FALSE(changes(direct, first("[1, 8, 9, 40]") + convolved("[8, 1, 3, 3]", "{group=8}")));
}

TEST_CASE("direct_convolutions: filters that fill a narrow vector's tile stay a product") {
    const passes::direct_convolutions direct{.lanes = 8};
    CHECK(changes(direct, first("[1, 16, 9, 40]") + convolved("[16, 16, 3, 3]")));
    CHECK_FALSE(changes(direct, first("[1, 32, 9, 40]") + convolved("[16, 32, 3, 3]")));
    CHECK_FALSE(changes(direct, last("[1, 9, 40, 16]") + convolved("[16, 16, 3, 3]")));
    CHECK(changes(direct, last("[1, 9, 40, 16]") + convolved("[8, 16, 3, 3]")));
    CHECK_FALSE(changes(direct, last("[1, 9, 40, 16]") + convolved("[8, 16, 3, 3]", "{stride=[2, 2]}")));
}

TEST_CASE("keep_channels_first: only a wide 1x1 layer whose result leaves the program") {
    const passes::keep_channels_first keep;
    const std::string layer = first("[2, 16, 9, 9]") + convolved("[24, 16, 1, 1]");
    CHECK(changes(keep, layer + " z = relu(y)"));
    CHECK(changes(keep, last("[2, 9, 9, 8]") + convolved("[24, 8, 1, 1]")));
    CHECK_FALSE(changes(keep, last("[2, 9, 9, 16]") + convolved("[24, 16, 1, 1]")));
    CHECK_FALSE(changes(keep, layer + " z = relu(y) p = pooling{lengths=[3, 3]}(z)"));
    CHECK_FALSE(changes(keep, first("[2, 16, 9, 9]") + convolved("[24, 16, 1, 3]")));
    CHECK_FALSE(changes(keep, first("[2, 16, 9, 9]") + convolved("[8, 16, 1, 1]")));
    CHECK_FALSE(changes(keep, first("[2, 16, 3, 3]") + convolved("[24, 16, 1, 1]")));
}

TEST_CASE("pad_images: an image of many channels is copied only if those are not last") {
    CHECK(changes(passes::pad_images{}, first("[1, 24, 9, 9]") + convolved("[32, 24, 3, 3]")));
    CHECK_FALSE(changes(passes::pad_images{}, last("[1, 9, 9, 24]") + convolved("[32, 24, 3, 3]")));
}

TEST_CASE("pad_images: large windows with a stride read their channels last") {
    const std::string strided = "y = pooling{lengths=[5, 5], stride=[2, 2]}(x)";
    CHECK(changes(passes::pad_images{}, first("[1, 32, 9, 9]") + strided));
    CHECK_FALSE(changes(passes::pad_images{}, last("[1, 9, 9, 32]") + strided));
    CHECK_FALSE(changes(passes::pad_images{}, first("[1, 8, 9, 9]") + strided));
    CHECK_FALSE(changes(passes::pad_images{}, first("[1, 32, 9, 9]") + "y = pooling{lengths=[5, 5]}(x)"));
}

TEST_CASE("separate_pooling: only large windows that overlap") {
    const std::string image = first("[1, 2, 9, 9]");
    check_exact_rewrite({passes::separate_pooling{}},
                        image + R"(y = pooling{mode="max", lengths=[5, 4], padding=[2, 1]}(x))",
                        image + R"(t = pooling{mode="max", lengths=[5, 1], padding=[2, 0]}(x)
                                   y = pooling{mode="max", lengths=[1, 4], padding=[0, 1]}(t))");
    CHECK_FALSE(changes(passes::separate_pooling{}, image + "y = pooling{lengths=[3, 3]}(x)"));
    CHECK_FALSE(changes(passes::separate_pooling{}, image + "y = pooling{lengths=[5, 5], stride=[5, 5]}(x)"));
    const auto with_padding = [](const std::string& width, const std::string& padding) {
        return changes(passes::separate_pooling{}, first("[1, 1, 9, " + width + "]") +
                                                       R"(y = pooling{mode="sum", lengths=[5, 5], padding=)" + padding +
                                                       "}(x)");
    };
    CHECK(with_padding("w", "[2, 2]"));
    CHECK_FALSE(with_padding("w", "[3, 3]"));
    CHECK_FALSE(with_padding("0", "[3, 3]"));
}

TEST_CASE("repeat_by_broadcast: only constant indices that repeat every element in turn") {
    const auto gathered = [](const std::string& dims, const std::string& indices) {
        return first(dims) + "i = " + indices + " y = gather{axis=-2}(x, i)";
    };
    check_exact_rewrite({passes::repeat_by_broadcast{}}, gathered("[n, 2, 5]", "@literal int64[4] {0, 0, 1, 1}"),
                        first("[n, 2, 5]") + R"(r = reshape{dims=[n, 2, 1, 5]}(x)
                            b = multibroadcast{out_lens=[n, 2, 2, 5]}(r)  y = reshape{dims=[n, 4, 5]}(b))");
    for (const char* indices : {"@literal int64[4] {0, 1, 0, 1}", "@literal int64[5] {0, 0, 1, 1, 1}",
                                "@literal int64[2, 2] {0, 0, 1, 1}", R"(@param "i" : int64[4])"})
        CHECK_FALSE(changes(passes::repeat_by_broadcast{}, gathered("[2, 5]", indices)));
    for (const char* dims : {"[3, 5]", "[n, 5]"})
        CHECK_FALSE(changes(passes::repeat_by_broadcast{}, gathered(dims, "@literal int64[4] {0, 0, 1, 1}")));
}

TEST_CASE("choose_layouts: a reduction follows the image that it samples, though its tables are larger") {
    const program p = parse_text(first("[1, 8, 5, 5]") + R"(r = @param "r" : float[300, 4] i = @param "i" : int64[300]
        y = roialign{output_height=7, output_width=7, sampling_ratio=2}(x, r, i))");
    CHECK(to_text(p.optimize(make_target("cpu"))).find("order=[0, 2, 3, 4, 5, 1]") != std::string::npos);
}

TEST_CASE("choose_layouts: an upsampled image keeps its channels last") {
    const program p = parse_text(first("[1, 8, 5, 6]") + convolved("[32, 8, 3, 3]") + R"(
        r = reshape{dims=[1, 32, 3, 4, 1]}(y)  u = multibroadcast{out_lens=[1, 32, 3, 4, 2]}(r)
        k = @param "k" : float[32, 1, 1, 2]  b = multibroadcast{out_lens=[1, 32, 3, 4, 2]}(k)  e = pow(u, b)
        f = reshape{dims=[1, 32, 3, 8]}(e)  q = @param "q" : float[32, 32, 3, 3]  z = convolution(f, q))");
    CHECK(to_text(p.optimize(make_target("cpu"))).find("layouts=[[0, 2, 3, 4, 1]]") != std::string::npos);
}

TEST_CASE("transpose_results: only a result that a product or a reduction would scatter") {
    const std::string product = first("[64, 8]") + R"(w = @param "w" : float[8, 32] y = dot(x, w) )";
    CHECK(changes(passes::transpose_results{}, product + "z = transpose{permutation=[1, 0]}(y)"));
    CHECK_FALSE(changes(passes::transpose_results{}, product));
    CHECK_FALSE(changes(passes::transpose_results{}, last("[2, 9, 9, 16]") + "y = neg(x)"));
}

TEST_CASE("store_tables: only indices that come from floats, and are read often") {
    const auto gathered = [](const std::string& dims, const std::string& type) {
        return first(dims) + R"(f = @param "f" : )" + type +
               "[20] i = convert{target_type=int64_type}(f) y = gather{axis=1}(x, i)";
    };
    CHECK(changes(passes::store_tables{}, gathered("[9, 10]", "float")));
    CHECK_FALSE(changes(passes::store_tables{}, gathered("[2, 10]", "float")));
    CHECK_FALSE(changes(passes::store_tables{}, gathered("[9, 10]", "int32")));
}

TEST_CASE("store_tables: a column of a resize's taps, only where that is asked for") {
    const std::string tap = first("[9, 10]") + R"(f = @param "f" : float[20, 2] i = convert{target_type=int64_type}(f)
        j = slice{axes=[1], starts=[0], ends=[1]}(i) y = gather{axis=1}(x, j))";
    CHECK(changes(passes::store_tables{}, tap));
    CHECK_FALSE(changes(passes::store_tables{.stores_taps = false}, tap));
}

TEST_CASE("store_tables: an image that is gathered twice along its lines") {
    const auto taps = [](const std::string& axis) {
        return first("[10, 10]") + R"(i = @param "i" : int64[20] j = @param "j" : int64[20] v = neg(x) a = gather)" +
               axis + "(v, i) b = gather" + axis + "(v, j) y = add(a, b)";
    };
    CHECK(changes(passes::store_tables{}, taps("{axis=1}")));
    CHECK_FALSE(changes(passes::store_tables{}, taps("{axis=0}")));
}

TEST_CASE("split_reductions: rows that lie side by side in memory count as one block") {
    const passes::split_reductions split{.multiprocessors = 16};
    CHECK(changes(split, last("[1, 300, 300, 32]") + "y = reduce_sum{axes=[2, 3]}(x)"));
    CHECK_FALSE(changes(split, first("[1, 32, 300, 300]") + "y = reduce_sum{axes=[2, 3]}(x)"));
}

} // namespace
} // namespace ingot::test
