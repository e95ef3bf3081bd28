#include <ingot/generate.hpp>
#include <ingot/make_op.hpp>
#include <ingot/text.hpp>
#include <ingot/verify.hpp>

#include <doctest/doctest.h>

#include <cmath>

namespace ingot {
namespace {

/// A program, its inputs, and its first output on ref, which a test then spoils.
struct trial {
    program p;
    parameter_map inputs;
    argument right;

    explicit trial(const std::string& text, const parameter_map& given = {})
        : p(parse_text(text)), inputs(generate_inputs(p, {given}).values),
          right(p.compile(make_target("ref")).eval(inputs).at(0)) {}

    double at(std::size_t index) const { return right.reals().at(index); }

    output_report with(std::size_t index, double x, const verify_options& options = {}) const {
        std::vector<double> values = right.reals();
        values.at(index) = x;
        return compare_with_ref(p, inputs, {argument::from_reals(right.get_shape(), values)}, options).outputs.at(0);
    }
    bool accepts(std::size_t index, double x, const verify_options& options = {}) const {
        return with(index, x, options).problem.empty();
    }
};

argument list(element_type type, const std::vector<double>& values) {
    return argument::from_reals(shape{type, {values.size()}}, values);
}

std::string matmul(const std::string& type, int depth) {
    return to_text(R"(a = @param "a" : )", type, "[8, ", depth, R"(] b = @param "b" : )", type, '[', depth,
                   ", 8] c = dot(a, b)");
}

std::string on_two(const std::string& type, const std::string& body) {
    return to_text(R"(a = @param "a" : )", type, R"([2] b = @param "b" : )", type, "[2] ", body);
}

TEST_CASE("verify: one wrong element among many is caught and named") {
    const trial t(R"(x = @param "x" : float[300, 200] y = exp(x))");
    CHECK(t.accepts(20003, t.at(20003) * (1 + 3e-7)));
    const output_report found = t.with(20003, t.at(20003) * (1 + 1e-5));
    CHECK(found.wrong == 1);
    CHECK(found.problem.starts_with("element [100, 3] is "));
}

TEST_CASE("verify: the tolerance follows the type and the length of a sum") {
    const trial brief(matmul("float", 4));
    CHECK_FALSE(brief.accepts(5, brief.at(5) + 1e-5));
    const trial lengthy(matmul("float", 4096));
    CHECK(lengthy.accepts(5, lengthy.at(5) + 1e-4));
    CHECK_FALSE(lengthy.accepts(5, lengthy.at(5) + 1e-2));
    const trial narrow(matmul("half", 4096));
    CHECK(narrow.accepts(5, narrow.at(5) + 1e-2));
    CHECK_FALSE(narrow.accepts(5, narrow.at(5) + 0.25));
    CHECK(lengthy.accepts(5, lengthy.at(5) + 1e-2, {.compile = {.precision = half_type}}));
}

TEST_CASE("verify: a small element is not hidden by large ones") {
    const trial t(R"(x = @param "x" : float[3] y = softmax{axis=0}(x))", {{"x", list(float_type, {0, 1, -30})}});
    CHECK_FALSE(t.accepts(2, t.at(2) * 1.001));
}

TEST_CASE("verify: a mask that is computed in floats excuses nothing") {
    const trial t(on_two("float", "one = @literal float[2] {1} lowest = @literal float[2] {-3.4e38} "
                                  "hidden = sub(one, b) bias = mul(hidden, lowest) y = add(a, bias)"),
                  {{"b", list(float_type, {1, 0})}});
    CHECK_FALSE(t.accepts(0, t.at(0) + 1e-4));
}

TEST_CASE("verify: what does not round must be exact") {
    const trial moved(R"(x = @param "x" : float[2, 3] y = transpose{permutation=[1, 0]}(x))");
    CHECK_FALSE(moved.accepts(1, std::nextafter(static_cast<float>(moved.at(1)), 9.0F)));
    const trial cast(R"(x = @param "x" : float[9] h = convert{target_type=half_type}(x)
                        y = convert{target_type=float_type}(h))");
    CHECK_FALSE(cast.accepts(1, cast.inputs.at("x").reals()[1]));
    const trial whole(on_two("int32", "y = mul(a, b)"));
    CHECK_FALSE(whole.accepts(1, whole.at(1) + 1, {.tolerance = tolerance{.atol = 5}}));

    const program large = parse_text("x = @literal int64[] {9007199254740992}");
    const argument next = argument::from_values<std::int64_t>(shape{int64_type}, {9007199254740993});
    CHECK(compare_with_ref(large, {}, {next}).outputs[0].problem ==
          "element [] is 9007199254740993, expected 9007199254740992");
}

TEST_CASE("verify: NaN and infinity must match") {
    const trial t(R"(x = @param "x" : float[3] y = log(x))", {{"x", list(float_type, {2, 0, -1})}});
    for (const verify_options& options : {verify_options{}, verify_options{.tolerance = tolerance{1e30, 1}}}) {
        CHECK(t.accepts(2, NAN, options));
        CHECK_FALSE(t.accepts(0, NAN, options));
        CHECK_FALSE(t.accepts(0, HUGE_VAL, options));
        CHECK_FALSE(t.accepts(1, HUGE_VAL, options));
        CHECK_FALSE(t.accepts(1, -3e38, options));
        CHECK_FALSE(t.accepts(2, 0, options));
    }
}

TEST_CASE("verify: extra precision may lose an infinity, but must then give the right value") {
    const trial t(on_two("half", "square = mul(a, a) y = div(square, b)"),
                  {{"a", list(half_type, {1000, 1})}, {"b", list(half_type, {1000, 1})}});
    REQUIRE(std::isinf(t.at(0)));
    CHECK(t.accepts(0, 1000));
    CHECK_FALSE(t.accepts(0, 900));
    CHECK_FALSE(t.accepts(1, HUGE_VAL));
}

TEST_CASE("verify: only a near-tie may fall the other way") {
    const parameter_map thirds{{"a", list(float_type, {1.0 / 3, 0.4})}, {"b", list(float_type, {3, 3})}};
    const trial floored(on_two("float", "c = mul(a, b) y = floor(c)"), thirds);
    CHECK(floored.accepts(0, 0));
    CHECK_FALSE(floored.accepts(1, 0));

    const trial compared(on_two("float", "c = mul(a, b) one = @literal float[2] {1} y = less(c, one)"), thirds);
    CHECK(compared.accepts(0, 1));
    CHECK_FALSE(compared.accepts(1, 1));

    const std::string argmax = on_two("float", "c = mul(a, b) y = argmax(c)");
    const argument factors = list(float_type, {3, 7});
    CHECK(trial(argmax, {{"a", list(float_type, {1.0 / 3, 0.14285712})}, {"b", factors}}).accepts(0, 1));
    CHECK_FALSE(trial(argmax, {{"a", list(float_type, {1.0 / 3, 0.1428})}, {"b", factors}}).accepts(0, 1));
}

TEST_CASE("verify: a target may round some results and not others") {
    // The sum is at the top of the sine, but not once it is rounded. Only a sine that alone is rounded is not below 1.
    const trial t(on_two("half", "c = add(a, b) s = sin(c) one = @literal half[2] {1} y = less(s, one)"),
                  {{"a", list(half_type, {303, 303})}, {"b", list(half_type, {0.16, 1})}});
    REQUIRE(t.at(0) == 1);
    CHECK(t.accepts(0, 0));
    CHECK_FALSE(t.accepts(1, 0));
}

TEST_CASE("verify: a bound that would admit any value excuses none") {
    const trial t(R"(x = @param "x" : float[2] y = softmax{axis=0}(x))", {{"x", list(float_type, {2e5, 1e5})}});
    const verify_options fp16{.compile = {.precision = half_type}};
    CHECK(t.accepts(0, 0.9995, fp16));
    CHECK(t.with(0, -3, fp16).problem ==
          "element [0] is -3, expected 1; it is too sensitive to rounding for a derived tolerance");
    for (const double wrong : {-1.0, 2.0, 50.0, 1e30})
        CHECK_FALSE(t.accepts(0, wrong, fp16));
    CHECK(t.accepts(0, -3, {.compile = fp16.compile, .unbounded = true}));
}

TEST_CASE("verify: an output that cancels to nothing may hold noise") {
    const trial t(on_two("float", "c = add(a, b) d = sub(c, b) y = sub(d, a)"));
    CHECK(t.accepts(0, 1e-7));
    CHECK_FALSE(t.accepts(0, 1e-4));
}

TEST_CASE("verify: a fixed tolerance takes the place of the derived one") {
    const trial t(R"(x = @param "x" : float[2] y = neg(x))", {{"x", list(float_type, {-10, 0})}});
    CHECK(t.accepts(0, 10.5, {.tolerance = tolerance{.rtol = 0.1}}));
    CHECK_FALSE(t.accepts(1, 0.5, {.tolerance = tolerance{.rtol = 0.1}}));
    CHECK(t.accepts(1, 0.5, {.tolerance = tolerance{.atol = 0.6}}));
    CHECK(t.accepts(1, 5e-5, {.tolerance = tolerance{.epsilons = 80}}));
    CHECK_FALSE(t.accepts(1, 1e-4, {.tolerance = tolerance{.epsilons = 80}}));
}

TEST_CASE("verify: shapes are compared, and results from elsewhere are not excused by ref") {
    const trial t(R"(x = @param "x" : float[2, 3] y = exp(x))");
    CHECK(compare_with_ref(t.p, t.inputs, {t.right.reshape({float_type, {3, 2}})}).outputs[0].problem ==
          "the shape is float[3, 2], expected float[2, 3]");
    CHECK_THROWS_AS(compare_with_ref(t.p, t.inputs, {}), error);
    CHECK_FALSE(compare_outputs(t.p, t.inputs, {t.right}, {fill_argument(t.right.get_shape(), 9)}).passed());
}

/// Replaces each `from` with `to`.
struct swap_op {
    std::string from;
    std::string to;

    static std::string name() { return "swap_op"; }
    void apply(module& m) const {
        for (instruction_ref ins : m.instructions()) {
            if (ins->name() == from)
                m.replace_instruction(ins, make_op(to), ins->inputs());
        }
    }
};

TEST_CASE("verify: bisection names the first pass that changes the result") {
    const trial t(R"(x = @param "x" : float[9] y = identity(x) z = sin(y))");
    const swap_op harmless{"identity", "contiguous"};
    CHECK(first_wrong_pass(t.p, {harmless, swap_op{"sin", "tanh"}, swap_op{"tanh", "cos"}}, t.inputs) == 1);
    CHECK(first_wrong_pass(t.p, {harmless}, t.inputs) == std::nullopt);
}

} // namespace
} // namespace ingot
