#include "test/labelled.hpp"

#include <doctest/doctest.h>

#include <iostream>

using ingot::instruction_ref;
using ingot::test::labelled;
using namespace ingot::match;

namespace {

constexpr const char* arithmetic = R"(
    x = @param "x" : float[n, 4]
    y = @param "y" : float[n, 4]
    ex = exp(x)
    ey = exp(y)
    sum = add(ex, ey)
    square = mul(sum, sum)
    minus = neg(ex)
    both = sub(square, minus)
    unused = abs(y)
    total = reduce_sum{axes=[1]}(both)
    @return(total))";

constexpr const char* constants = R"(
    x = @param "x" : half[2, 3]
    two = @literal float[] {2}
    narrow = convert{target_type=half_type}(two)
    twos = multibroadcast{out_lens=[2, 3]}(narrow)
    scaled = mul(x, twos)
    turned = transpose{permutation=[1, 0]}(scaled)
    cut = slice{axes=[0], starts=[0], ends=[2]}(turned)
    @return(cut))";

INGOT_PRED_MATCHER(is_exp, instruction_ref ins) { return ins->name() == "exp"; }
INGOT_BASIC_MATCHER(last_input, matcher_context& /*found*/, instruction_ref ins) {
    return ins->inputs().empty() ? std::nullopt : std::optional{ins->inputs().back()};
}

} // namespace

TEST_CASE("patterns ask about the op") {
    const labelled g(arithmetic);
    CHECK(g.matching(name("add", "sub")) == "sum both");
    CHECK(g.matching(name(std::unordered_set<std::string>{"neg", "abs"})) == "minus unused");
    CHECK(g.matching(name_contains("su")) == "both total");
    CHECK(g.matching(pointwise) == "ex ey sum square minus both unused");
    CHECK(g.matching(reduce()) == "total");
    CHECK(g.matching(has_attribute("commutative")) == "sum square");
    CHECK(g.matching(has_op_value("axes", std::vector{1})) == "total");
    CHECK(g.matching(has_op_value("axes", std::vector{0})).empty());
    CHECK(g.matching(has_op_value("axes", "text")).empty());
    CHECK(g.matching(none).empty());
    CHECK(g.matching(any(is_exp)) == "ex ey");
    CHECK(g.matching(last_input(is_exp())) == "sum minus");
}

TEST_CASE("patterns ask about inputs and users") {
    const labelled g(arithmetic);
    CHECK(g.matching(nargs(2)) == "sum square both");
    CHECK(g.matching(args(name("exp"))) == "minus");
    CHECK(g.matching(args(name("mul"), name("neg"))) == "both");
    CHECK(g.matching(args(name("neg"), name("mul"))).empty());
    CHECK(g.matching(either_arg(0, 1)(name("neg"), name("mul"))) == "both");
    CHECK(g.matching(any_arg(0, 1)(name("neg"))) == "both");
    CHECK(g.matching(same_inputs(nargs(2))) == "square");
    CHECK(g.matching(same_input_shapes(nargs(2))) == "sum square both");
    CHECK(g.matching(used_once) == "x ey sum square minus both total");
    CHECK(g.matching(is_unused) == "unused");
    CHECK(g.matching(output(name("add"))) == "ey");
    CHECK(g.matching(skip_output(name("mul", "sub"))(name("reduce_sum"))) == "sum square minus both");
    CHECK(g.matching(skip(name("neg", "exp"))(name("@param"))) == "x y ex ey minus");
    CHECK(g.matching(nargs(1)(none_of(same_shape(arg(0))))) == "total");
}

TEST_CASE("quantifiers take parts, or the neighbours") {
    const labelled g(arithmetic);
    CHECK(g.matching(all_of(pointwise, nargs(1), used_once)) == "ey minus");
    CHECK(g.matching(any_of(name("neg"), reduce)) == "minus total");
    CHECK(g.matching(none_of(pointwise, name("@param"))) == "total");
    CHECK(g.matching(any_of[outputs()](name("add"))) == "ex ey");
    CHECK(g.matching(is_exp(all_of[outputs()](name("add")))) == "ey");
    CHECK(g.matching(is_exp(none_of[outputs()](name("neg")))) == "ey");
    CHECK(g.matching(nargs(2)(all_of[inputs()](is_exp))) == "sum");
    CHECK(g.matching(any_of[inputs()](is_exp)) == "sum minus");
}

TEST_CASE("patterns ask about values") {
    const labelled g(constants);
    CHECK(g.matching(is_literal) == "two");
    CHECK(g.matching(is_constant) == "two narrow twos");
    CHECK(g.matching(has_value(2)) == "two narrow twos");
    CHECK(g.matching(has_value(2.000001)) == "two narrow twos");
    CHECK(g.matching(has_value(2.000001, 0, 0)).empty());
    CHECK(g.matching(has_value(2.01)).empty());
    CHECK(g.matching(skip_broadcasts(name("convert"))) == "narrow twos");
    CHECK(g.matching(skip_broadcasts_converts(is_literal)) == "two narrow twos");
    CHECK(g.matching(literal_value_checker([](const ingot::literal& it) { return it.at<float>() > 3; })).empty());

    const labelled lists(R"(
    mixed = @literal int32[2] {1, 2}
    ones = @literal int32[2] {1}
    nothing = @literal int32[0] {})");
    CHECK(lists.matching(has_same_value) == "ones");
    CHECK(lists.matching(has_value(1)) == "ones");
    CHECK(lists.matching(has_value(1.5)).empty());
}

TEST_CASE("patterns ask about shapes") {
    const labelled g(constants);
    CHECK(g.matching(ndim(0)) == "two narrow");
    CHECK(g.matching(nelements(4)) == "cut");
    CHECK(g.matching(broadcast) == "twos");
    CHECK(g.matching(broadcast_shape) == "twos");
    CHECK(g.matching(transpose_shape) == "turned cut");
    CHECK(g.matching(standard_shape) == "x two narrow scaled");
    CHECK(g.matching(not_standard_shape) == "twos turned cut");
    CHECK(g.matching(scalar_shape) == "two narrow twos");
    CHECK(g.matching(same_lens(arg(0))) == "narrow scaled");
    CHECK(g.matching(same_shape(arg(0))) == "scaled");
    CHECK(g.matching(any_of(dynamic_shape, none_of(not_tuple), none_of(static_shape))).empty());
    CHECK(labelled(arithmetic).matching(reduce(dynamic_shape, none_of(nelements(1)))) == "total");
}

TEST_CASE("a match names its parts in both spellings") {
    const labelled g(arithmetic);
    const matcher_result r = find_match(g.m, name("sub")(arg(1)(arg(0)(any.bind("inner"))).bind("right")));
    CHECK(r.result == g["both"]);
    CHECK(r.root == r.result);
    CHECK(r.instructions["inner"] == g["ex"]);
    CHECK(r["right"] == g["minus"]);
    CHECK_THROWS_WITH(r.instructions["left"], doctest::Contains("bound nothing to 'left'"));
    CHECK(find_match(g.m, name("dot")).result == g.m.end());
    CHECK(match_instruction(g.m, g["sum"], any_of(all_of(any.bind("lost"), none), any)).instructions.empty());
    CHECK(g.matching(all_of(arg(0)(any.bind("a")), var("a")(is_exp))) == "sum minus");
}

// An earlier choice is taken back when a later part fails.
TEST_CASE("migrating: match::, find_matches, matcher_result") {
    const labelled g(R"(
    x = @param "x" : float[2]
    y = @param "y" : float[2]
    sum = add(x, y)
    first = div(sum, x)
    second = div(sum, y)
    neither = div(sum, sum))");
    const auto over_a_term = [](const pattern& terms) { return name("div")(args(name("add")(terms), any.bind("a"))); };
    CHECK(g.matching(over_a_term(either_arg(0, 1)(any.bind("a"), any.bind("b")))) == "first second");
    CHECK(g.matching(over_a_term(any_arg(0, 1)(any.bind("a")))) == "first second");
    CHECK(g.matching(over_a_term(any_of[inputs()](any.bind("a")))) == "first second");
    CHECK(g.matching(over_a_term(unordered_tree(name("add"), any.bind("a"), any))) == "first second");
    CHECK(g.matching(over_a_term(args(any.bind("a"), any))) == "first");
    CHECK(match_instruction(g.m, g["second"], over_a_term(either_arg(0, 1)(any.bind("a"), any.bind("b"))))["b"] ==
          g["x"]);
}

TEST_CASE("a tree has its leaves in order, or in any") {
    const labelled g(R"(
    x = @param "x" : float[2]
    a = abs(x)
    e = exp(x)
    ae = mul(a, e)
    left = mul(ae, x)
    ex = mul(e, x)
    right = mul(a, ex)
    mixed = mul(ex, a)
    longer = mul(left, x))");
    CHECK(g.matching(tree(name("mul"), name("abs"), is_exp, any)) == "left right");
    CHECK(g.matching(unordered_tree(name("mul"), any, name("abs"), is_exp)) == "left right mixed");
    CHECK(g.matching(unordered_tree(name("mul"), is_exp, is_exp, any)).empty());
    CHECK_THROWS(tree(name("mul")));
}

TEST_CASE("find_matches applies the first rewrite that matches what is in use") {
    const labelled g(arithmetic);
    std::vector<instruction_ref> seen;
    const auto note = [&](ingot::module&, const result& found) { seen.push_back(found.root); };
    CHECK(find_matches(g.m, skip_matches(is_exp), make_match_finder(pointwise(nargs(1)), note)) == 3);
    CHECK(labelled::labels(seen) == "minus");
}

TEST_CASE("a traced pattern says what it was tried on") {
    const labelled g(constants);
    std::ostringstream out;
    std::streambuf* usual = std::cout.rdbuf(out.rdbuf());
    const std::string found = g.matching(name("mul")(trace("right")(arg(1)(broadcast)), trace_found("quiet")(none)));
    std::cout.rdbuf(usual);
    CHECK(found.empty());
    CHECK(out.str().starts_with("right matches "));
    CHECK(out.str().find("quiet") == std::string::npos);
}
