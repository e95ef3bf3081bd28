#include <ingot/builder.hpp>
#include <ingot/matcher.hpp>
#include <ingot/text.hpp>

#include <doctest/doctest.h>

namespace {

using namespace ingot;

/// A user's rewrite, from the public headers alone: a + -b is a - b.
struct add_of_negation {
    static auto matcher() {
        return match::name("add")(
            match::either_arg(0, 1)(match::name("neg")(match::used_once()).bind("neg"), match::any().bind("other")));
    }
    static void apply(module& m, const match::result& found) {
        m.replace_instruction(found.root, make_op("sub"), found["other"], found["neg"]->input(0));
    }
};

struct subtracting_pass {
    static std::string name() { return "subtracting"; }
    static void apply(module& m) { match::find_matches(m, add_of_negation{}); }
};

struct misordering_pass {
    static std::string name() { return "misordering"; }
    static void apply(module& m) {
        instruction_ref last = m.get_returns().at(0);
        m.replace_instruction(last->input(0), m.add_instruction(make_op("abs"), m.get_parameters().at(0)));
    }
};

std::string after_pass(const pass& one, const std::string& rest) {
    program p = parse_text(R"(x = @param "x" : float[2] z = @param "z" : float[2] )" + rest);
    run_passes(p, {one});
    return to_text(p);
}

} // namespace

TEST_CASE("a user's pass matches either operand, and respects other users") {
    const pass nothing = make_pass("dead_code_elimination");
    CHECK(after_pass(subtracting_pass{}, "a = neg(x) y = add(a, z)") == after_pass(nothing, "y = sub(z, x)"));
    CHECK(after_pass(subtracting_pass{}, "a = neg(x) y = add(z, a)") == after_pass(nothing, "y = sub(z, x)"));
    const std::string shared = "a = neg(x) y = add(a, z) @return(a, y)";
    CHECK(after_pass(subtracting_pass{}, shared) == after_pass(nothing, shared));
}

TEST_CASE("a pass that leaves an invalid program is named") {
    CHECK_THROWS_WITH_AS(after_pass(misordering_pass{}, "a = neg(x) y = exp(a)"), doctest::Contains("misordering"),
                         error);
    CHECK_THROWS_WITH_AS(make_pass("nonsense"), doctest::Contains("fold_constants"), error);
}

TEST_CASE("a name that is bound twice must be the same instruction") {
    const program p = parse_text(R"(x = @param "x" : float[2] a = add(x, x) b = add(x, a) @return(a, b))");
    const match::pattern twice = match::any()(match::arg(0).bind("x"), match::arg(1).bind("x"));
    match::result found;
    CHECK(twice.run(p.get_main_module()->get_returns()[1], found) == nullptr);
    CHECK(found.instructions.empty());
    CHECK(twice.run(p.get_main_module()->get_returns()[0], found) != nullptr);
}

TEST_CASE("a changed shape reaches every user, and a copy does not change") {
    program p = parse_text(R"(x = @param "x" : float[2] a = neg(x) b = exp(a) y = add(a, b))");
    const program copy = p;
    module& m = *p.get_main_module();
    m.replace_instruction(m.get_returns()[0]->input(0), make_op("convert", {{"target_type", half_type}}),
                          m.get_parameter("x"));
    m.validate();
    CHECK(p.get_output_shapes().at(0).type() == half_type);
    CHECK(copy.get_output_shapes().at(0).type() == float_type);
}

TEST_CASE("misuse of a module is an error") {
    module m;
    module other;
    instruction_ref x = m.add_parameter("x", shape{float_type, {2}});
    CHECK_THROWS_AS(m.add_parameter("x", shape{float_type}), error);
    CHECK_THROWS_AS(other.add_instruction(make_op("neg"), x), error);
    CHECK_THROWS_WITH_AS(make_op("transpose", {{"perm", {0}}}), doctest::Contains("permutation"), error);
    m.add_instruction(make_op("neg"), x);
    CHECK_THROWS_AS(m.remove_instruction(x), error);
}

TEST_CASE("no pass recurses on the depth of a graph") {
    program p;
    builder b{*p.get_main_module()};
    instruction_ref x = p.get_main_module()->add_parameter("x", shape{float_type, {2, 3}});
    for (int i = 0; i < 20000; ++i)
        x = b.add(make_op(i % 2 == 0 ? "exp" : "neg"), x);
    const program fused = p.optimize(make_target("cpu"));
    CHECK(fused.get_main_module()->size() < 1000);
}
