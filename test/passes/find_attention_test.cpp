#include "passes/analysis/graph_facts.hpp"
#include "passes/attention/find_attention.hpp"
#include "passes/passes.hpp"
#include "src/ops/attention/fused_attention.hpp"
#include "test/passes/rewrite.hpp"

#include <algorithm>
#include <cmath>

namespace {

using namespace ingot;
using namespace ingot::test;

/// `middle` leads from the products `s` to the weights `p`. Two query heads share each of the two heads of keys.
std::string attention_with(const std::string& middle, const std::string& results = "y",
                           const std::string& values = "v") {
    return to_text(R"(
        q = @param "q" : float[1, 4, 3, 8]  k0 = @param "k" : float[1, 2, 1, 8, 600]
        v0 = @param "v" : float[1, 2, 1, 600, 8]  bias = @param "bias" : float[1, 4, 3, 600]
        given = @param "mask" : bool[600]
        k1 = multibroadcast{out_lens=[1, 2, 2, 8, 600]}(k0)  k = reshape{dims=[1, 4, 8, 600]}(k1)
        v1 = multibroadcast{out_lens=[1, 2, 2, 600, 8]}(v0)  v = reshape{dims=[1, 4, 600, 8]}(v1)
        i = iota{length=600}  key = multibroadcast{out_lens=[1, 4, 3, 600]}(i)
        j = iota{length=3}  column = reshape{dims=[3, 1]}(j)  query = multibroadcast{out_lens=[1, 4, 3, 600]}(column)
        mask = multibroadcast{out_lens=[1, 4, 3, 600]}(given)
        c = @literal float[] {-inf}  lowest = multibroadcast{out_lens=[1, 4, 3, 600]}(c)
        z = @literal float[] {0}  zero = multibroadcast{out_lens=[1, 4, 3, 600]}(z)
        s = dot(q, k) )",
                   middle, " y = dot(p, ", values, ") @return(", results, ")");
}

/// Also checks that the results stay the same.
program rewritten(const std::string& text, const passes::find_attention& pass = {}) {
    program p = parse_text(text);
    run_passes(p, {passes::decompose{}});
    run_passes(p, passes::simplification());
    const std::vector<double> before = reference_results(p).at(0).reals();
    run_passes(p, {pass});
    const auto is_close = [](double a, double b) { return std::abs(a - b) < 1e-5 || (std::isnan(a) && std::isnan(b)); };
    CHECK(std::ranges::equal(before, reference_results(p).at(0).reals(), is_close));
    return p;
}

instruction_ref attention_in(const program& p) {
    const std::vector<instruction_ref> all = p.get_main_module()->instructions();
    const auto found = std::ranges::find_if(all, &instruction::is<op::attention>);
    return found == all.end() ? nullptr : *found;
}

} // namespace

TEST_CASE("attention is found, with its group, and a mask of positions becomes a range") {
    const program p = rewritten(
        attention_with("late = greater(key, query) x = where(late, lowest, s) p = softmax{axis=3}(x)"), {.blocks = 8});
    instruction_ref found = attention_in(p);
    REQUIRE(found != nullptr);
    CHECK(found->as<op::attention>().group == 2);
    CHECK(found->as<op::attention>().parts == 4);
    CHECK(found->input(op::attention::scores)->is<op::attention_scores>());
}

TEST_CASE("unseen keys are looked for only where the rows' ranges may have gaps between them") {
    const auto looks = [](const std::string& first) {
        const program p = rewritten(attention_with(first + R"(
            early = less(key, first) reach = add(first, two) late = greater(key, reach)
            x0 = where(early, lowest, s) x = where(late, lowest, x0) p = softmax{axis=3}(x))"));
        return !uniform_value(attention_in(p)->input(op::attention::unseen)).has_value();
    };
    const std::string two = "n = @literal int64[] {2} two = multibroadcast{out_lens=[1, 4, 3, 600]}(n) ";
    CHECK_FALSE(looks(two + "first = add(query, two)"));
    CHECK(looks(two + "a = add(query, query) first = add(a, a)"));
}

TEST_CASE("a kernel zeros values itself only if the graph does so for the keys that it hides") {
    const auto reads_bare_values = [](const std::string& zeroing) {
        const program p = rewritten(attention_with(R"(
            x = where(mask, s, lowest) p = softmax{axis=3}(x)
            by_key = reshape{dims=[600, 1]}(given)  kept = multibroadcast{out_lens=[1, 4, 600, 8]}(by_key)
            other = @param "other" : bool[600, 1]  others = multibroadcast{out_lens=[1, 4, 600, 8]}(other)
            u = @literal float[] {1}  ones = multibroadcast{out_lens=[1, 4, 600, 8]}(u)
            zeros = multibroadcast{out_lens=[1, 4, 600, 8]}(z) )" +
                                                       zeroing,
                                                   "y", "w"));
        return std::ranges::none_of(p.get_main_module()->instructions(), [](instruction_ref ins) {
            return ins->name() == "where" && ins->dims().size() > 1 && ins->dims().back() == 8;
        });
    };
    CHECK(reads_bare_values("w = where(kept, v, zeros)"));
    CHECK_FALSE(reads_bare_values("w = where(kept, zeros, v)"));
    CHECK_FALSE(reads_bare_values("w = where(others, v, zeros)"));
    CHECK_FALSE(reads_bare_values("w = where(kept, v, ones)"));
}

TEST_CASE("a mask that is data stays in the scores, and leaves the plain ones") {
    const program p = rewritten(attention_with("x = where(mask, s, lowest) p = softmax{axis=3}(x)"));
    instruction_ref found = attention_in(p);
    REQUIRE(found != nullptr);
    CHECK(found->input(op::attention::scores)->name() == "where");
    CHECK(found->input(op::attention::plain_scores)->is<op::attention_scores>());
}

TEST_CASE("a row with no key gives NaN, or zeros if the program asks for them") {
    const std::string hidden = "early = less(key, query) x = where(early, s, lowest)";
    for (const char* weights : {" p = softmax{axis=3}(x)", " w = softmax{axis=3}(x) n = isnan(w) p = where(n, zero, w)",
                                " w = softmax{axis=3}(x) n = equal(x, lowest) p = where(n, zero, w)"})
        CHECK(attention_in(rewritten(attention_with(hidden + weights))) != nullptr);
}

TEST_CASE("near misses of attention stay as they are") {
    const std::string plain = "x = add(s, bias) p = softmax{axis=3}(x)";
    REQUIRE(attention_in(rewritten(attention_with(plain))) != nullptr);
    for (const char* results : {"y, s", "y, x", "y, p"})
        CHECK(attention_in(rewritten(attention_with(plain, results))) == nullptr);
    const auto has_none = [](element_type, std::int64_t, std::int64_t, std::int64_t) { return false; };
    CHECK(attention_in(rewritten(attention_with(plain), {has_none})) == nullptr);

    for (const std::string middle : {
             "p = softmax{axis=2}(s)",
             "p = logsoftmax{axis=3}(s)",
             "w = softmax{axis=3}(s) p = mul(w, bias)",
             "w = softmax{axis=3}(s) p = where(mask, zero, w)",
             "w = softmax{axis=3}(s) n = isnan(w) p = where(n, bias, w)",
             "w = softmax{axis=3}(s) n = equal(bias, lowest) p = where(n, zero, w)",
             "w = softmax{axis=3}(s) f = convert{target_type=fp8e4m3fn_type}(w) p = convert{target_type=float_type}(f)",
             "d = convert{target_type=double_type}(s) w = softmax{axis=3}(d) p = convert{target_type=float_type}(w)",
             "x = slice{axes=[3], starts=[-1], ends=[-601], steps=[-1]}(s) p = softmax{axis=3}(x)",
             ("m = reduce_mean{axes=[3]}(s) b = multibroadcast{out_lens=[1, 4, 3, 600]}(m) x = mul(s, b)"
              " p = softmax{axis=3}(x)"),
         }) {
        CAPTURE(middle);
        CHECK(attention_in(rewritten(attention_with(middle))) == nullptr);
    }
}
