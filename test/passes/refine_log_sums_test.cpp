#include "passes/analysis/paired_reductions.hpp"
#include "passes/simplify/refine_log_sums.hpp"
#include "test/passes/rewrite.hpp"

#include <algorithm>

namespace {

using namespace ingot;
using namespace ingot::test;

std::string log_sum(const std::string& type, const std::string& last = "log", int axis = 1) {
    return to_text(R"(x = @param "x" : )", type, R"([4, 4]
        m = reduce_max{axes=[1]}(x)  b = multibroadcast{out_lens=[4, 4]}(m)  d = sub(x, b)  e = exp(d)
        s = reduce_sum{axes=[)",
                   axis, "]}(e)  y = ", last, "(s)");
}

} // namespace

TEST_CASE("a log-sum-exp gets the sum of its smaller terms, once") {
    program p = parse_text(log_sum("float"));
    run_passes(p, {passes::refine_log_sums{}});
    CHECK(std::ranges::count_if(p.get_main_module()->instructions(), find_exp_rest) == 1);
    check_unchanged({passes::refine_log_sums{}}, to_text(p));
}

TEST_CASE("a log-sum-exp of halves, with no logarithm, or across the rows is left alone") {
    for (const std::string& text : {log_sum("half"), log_sum("float", "sqrt"), log_sum("float", "log", 0)})
        check_unchanged({passes::refine_log_sums{}}, text);
}
