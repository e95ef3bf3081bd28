#include <ingot/ingot.hpp>
#include <ingot/rewrite/check.hpp>

#include <doctest/doctest.h>

using namespace ingot;
using doctest::Contains;

namespace {

/// Gives every op of one name another.
struct renaming {
    std::string from;
    std::string to;

    static std::string name() { return "renaming"; }
    void apply(module& m) const {
        for (instruction_ref ins : m.instructions())
            if (ins->name() == from)
                ins->replace(make_op(to));
    }
};

struct swapping {
    static std::string name() { return "swapping"; }
    static void apply(module& m) { m.move_instruction(m.get_returns()[1], m.get_returns()[0]); }
};

std::string with_x(const std::string& rest) { return "x = @param \"x\" : float[n]  " + rest; }

} // namespace

TEST_CASE("check_pass ignores labels and the order of instructions") {
    CHECK_NOTHROW(check_pass(renaming{"max", "min"}, with_x("a = max(x, x)  b = neg(x)  c = add(a, b)"),
                             with_x("first = neg(x)  second = min(x, x)  sum = add(second, first)")));
    CHECK_NOTHROW(
        check_pass({renaming{"max", "add"}, renaming{"add", "min"}}, with_x("a = max(x, x)"), with_x("a = min(x, x)")));
}

TEST_CASE("check_pass counts the order where nothing else differs") {
    const std::string before = with_x("a = abs(x)  b = neg(x)  @return(a, b)");
    const std::string after = with_x("b = neg(x)  a = abs(x)  @return(a, b)");
    CHECK_NOTHROW(check_pass(swapping{}, before, after));
    CHECK_THROWS_WITH(check_pass(renaming{}, before, after), Contains("renaming changed nothing"));
    CHECK_THROWS_WITH(check_pass_leaves(swapping{}, before), Contains("swapping gave"));
}

TEST_CASE("check_pass shows a wrong text, and says which text it cannot read") {
    const auto wrong = [] { check_pass(renaming{"max", "min"}, with_x("a = max(x, x)"), with_x("a = sub(x, x)")); };
    CHECK_THROWS_WITH(wrong(), Contains("min(v0, v0)"));
    CHECK_THROWS_WITH(wrong(), Contains("sub(v0, v0)"));
    CHECK_THROWS_WITH(check_pass(renaming{}, with_x(""), "a = max("), Contains("in the text after the pass"));
    CHECK_THROWS_WITH(check_pass_leaves(std::vector<pass>{}, with_x("")), Contains("no pass"));
}

TEST_CASE("check_pass catches an expected text that gives other numbers") {
    const auto check = [](const check_options& options) {
        check_pass(renaming{"sin", "tanh"}, with_x("a = sin(x)"), with_x("a = tanh(x)"), options);
    };
    CHECK_THROWS_WITH(check({}), Contains("on ref the results differ with n = "));
    const parameter_map small{{"x", argument::from_values({float_type, {2}}, std::vector{0.1F, -0.05F})}};
    CHECK_NOTHROW(check({.tolerance = tolerance{.atol = 1e-3}, .inputs = small}));
    CHECK_THROWS_WITH(check({.tolerance = tolerance{.atol = 1e-5}, .inputs = small}), Contains("results differ"));
}
