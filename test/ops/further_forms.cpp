// The further inputs and types that MIGraphX's ops take.

#include "test/ops/harness.hpp"

#include <ingot/program.hpp>
#include <ingot/target.hpp>

namespace ingot::test {
namespace {

using doctest::Contains;

/// The result on `ref`, which `cpu` must give too. The first dimension of the last input is symbolic if `open`.
argument run_both(const operation& op, const input_values& inputs, bool open = false) {
    program p;
    parameter_map given;
    for (const argument& input : inputs) {
        std::vector<expr> dims = input.get_shape().dims();
        if (open && &input == &inputs.back())
            dims.front() = expr::symbol("n", {0, 8});
        const std::string name = to_text('x', given.size());
        p.get_main_module()->add_parameter(name, input.get_shape().with_dims(dims));
        given[name] = input;
    }
    p.get_main_module()->add_instruction(op, p.get_main_module()->get_parameters());
    argument result = p.compile(make_target("ref")).eval(given).at(0);
    CHECK_EQ(p.compile(make_target("cpu")).eval(given).at(0), result);
    return result;
}

} // namespace

TEST_CASE("constant axes as an input become a reduction's attribute") {
    module m;
    instruction_ref x = m.add_parameter("x", shape{float_type, {2, 3, 4}});
    instruction_ref axes = m.add_instruction(make_op("neg"), m.add_literal(literal{ints({2}, {0, 1})}));
    CHECK_EQ(m.add_instruction(make_op("reduce_max"), x, axes)->get_operator(),
             make_op("reduce_max", {{"axes", {0, -1}}}));
    CHECK_EQ(m.add_instruction(make_op("reduce_sum"), x, m.add_literal(literal{ints({0}, {})}))->get_shape(),
             x->get_shape());
    CHECK_THROWS_WITH(m.add_instruction(make_op("reduce_sum", {{"axes", 1}}), x, axes), Contains("not both"));
    CHECK_THROWS_WITH(m.add_instruction(make_op("reduce_sum"), x, x), Contains("integer"));
}

TEST_CASE("a reduction's axes may arrive with the call") {
    const argument x = counting({2, 3, 2});
    const argument outer = ints({2}, {-1, 0}, int32_type);
    CHECK_EQ(run_both(make_op("reduce_sum"), {x, outer}), floats({1, 3, 1}, {14, 22, 30}));
    CHECK_EQ(run_both(make_op("reduce_mean"), {x, ints({1}, {1})}, true), floats({2, 1, 2}, {2, 3, 8, 9}));
    CHECK_EQ(run_both(make_op("reduce_max"), {x, ints({0}, {})}, true), x);
    CHECK_EQ(run(make_op("reduce_min"), {x, outer}), floats({1, 3, 1}, {0, 2, 4}));
    CHECK_EQ(run(make_op("reduce_prod"), {x, outer}), floats({1, 3, 1}, {0, 432, 2200}));
    CHECK_EQ(run(make_op("reduce_all"), {x, outer}), floats({1, 3, 1}, {0, 1, 1}));
    CHECK_EQ(run(make_op("reduce_any"), {x, outer}), floats({1, 3, 1}, {1, 1, 1}));
    CHECK_EQ(run(make_op("reduce_sum"), {counting({0, 2}), ints({1}, {0})}), floats({1, 2}, {0, 0}));
    for (const argument& axes : {ints({1}, {3}), ints({1}, {-4}), ints({2}, {2, -1}), ints({1}, {-1}, uint64_type)})
        CHECK_THROWS_WITH(run(make_op("reduce_sum"), {x, axes}), Contains("the axes must"));
}

TEST_CASE("the logical ops take numbers, and keep their type") {
    const input_values inputs{floats({4}, {0, 0.25, nan, -0.0}), floats({4}, {-3, 2, 0, 0})};
    CHECK_EQ(run_both(make_op("logical_and"), inputs), floats({4}, {0, 1, 0, 0}));
    CHECK_EQ(run(make_op("logical_or"), inputs), floats({4}, {1, 1, 1, 0}));
    CHECK_EQ(run(make_op("logical_xor"), inputs), floats({4}, {1, 0, 1, 0}));
    CHECK_EQ(run_both(make_op("not"), {ints({3}, {256, 0, lowest})}), ints({3}, {0, 1, 0}));
    CHECK_THROWS_WITH(run(make_op("logical_or"), {inputs[0], ints({4}, {1, 2, 3, 4})}), Contains("one type"));
}

TEST_CASE("the condition of where may be numbers, or one for all") {
    const argument x = floats({3}, {1, 2, 3});
    const argument y = floats({3}, {4, 5, 6});
    CHECK_EQ(run_both(make_op("where"), {floats({3}, {0.5, 0, -1}), x, y}), floats({3}, {1, 5, 3}));
    CHECK_EQ(run_both(make_op("where"), {ints({1, 1}, {1}, bool_type), x, y}), x);
    CHECK_EQ(run(make_op("where"), {ints({}, {0}), x, y}), y);
    CHECK_THROWS_AS(run(make_op("where"), {ints({2}, {0, 1}), x, y}), error);
    CHECK_THROWS_AS(run(make_op("where"), {ints({1}, {0}), x, counting({1})}), error);
}

TEST_CASE("the functions of floats take integers, and truncate") {
    const argument ends = ints({2}, {highest, lowest + 1});
    for (const char* name : {"isnan", "isinf"})
        CHECK_EQ(run(make_op(name), {ends}), ints({2}, {0, 0}, bool_type));
    for (const char* name : {"floor", "ceil", "nearbyint"})
        CHECK_EQ(run(make_op(name), {ends}), ends);
    const auto of = [](const char* name, const integers& x) {
        return run_both(make_op(name), {ints({std::ssize(x)}, x, int32_type)}).integers();
    };
    CHECK_EQ(of("sqrt", {48, 49, 2147395599, -1}), integers{6, 7, 46339, 0});
    CHECK_EQ(of("log2", {1, 7, 8, 536870911, 536870912}), integers{0, 2, 3, 28, 29});
    CHECK_EQ(of("exp", {-1, 0, 3, 40}), integers{0, 1, 20, 2147483647});
    CHECK_EQ(of("sinh", {-3, 0, 3}), integers{-10, 0, 10});
    CHECK_EQ(of("recip", {-1, 1, 2}), integers{-1, 1, 0});
    CHECK_THROWS_WITH(run(make_op("exp"), {ints({1}, {1}, bool_type)}), Contains("floating-point"));
    CHECK_THROWS_WITH(run(make_op("exp"), {ints({1}, {1}, int4_type)}), Contains("arithmetic"));
    CHECK_THROWS_WITH(run(make_op("rnn"), std::vector(3, ints({1, 1, 1}, {1}))), Contains("floating-point"));
}

TEST_CASE("quantizelinear gives wide floats, and takes integers") {
    const argument x = floats({4}, {1, -3, 1e6, -inf});
    const operation to_half = make_op("quantizelinear", {{"out_type", half_type}, {"block", 2}});
    CHECK_EQ(run_both(to_half, {x, floats({2}, {4, 2})}), floats({4}, {0.25, -0.75, 65504, -65504}, half_type));
    const operation plain = make_op("quantizelinear");
    CHECK_EQ(run(plain, {counting({2}), floats({}, {8}), floats({}, {3})}), floats({2}, {3, 3.125}));
    const argument whole = ints({4}, {7, -7, 900, 0}, int32_type);
    const argument two = ints({}, {2}, int32_type);
    CHECK_EQ(run_both(plain, {whole, two, ints({}, {1}, int8_type)}), ints({4}, {4, -2, 127, 1}, int8_type));
    CHECK_EQ(run(plain, {whole, two, floats({}, {0})}), floats({4}, {3.5, -3.5, 450, 0}));
    CHECK_THROWS_WITH(run(plain, {whole, floats({}, {2})}), Contains("floating-point"));
    CHECK_THROWS_WITH(run(to_half, {x, floats({}, {1}), floats({}, {0})}), Contains("zero point"));
    CHECK_THROWS_WITH(run(to_half, {x, counting({3})}), Contains("cannot broadcast"));
}

TEST_CASE("quantised products take their scales as further inputs") {
    const input_values matrices{floats({1, 2}, {3, -2}, fp8e4m3fn_type), floats({2, 2}, {1, 2, 4, 6}, fp8e4m3fn_type),
                                floats({1, 2}, {2, 0.5}), floats({2}, {1, 0.25})};
    CHECK_EQ(run_both(make_op("quant_dot"), matrices), floats({1, 2}, {2, 1.5}));
    const input_values images{ints({1, 1, 3}, {1, 2, 3}, int8_type), ints({1, 1, 2}, {4, -1}, int8_type),
                              floats({1, 1, 3}, {1, 0.5, 2}), floats({1, 1, 2}, {0.25, 3})};
    CHECK_EQ(run_both(make_op("quant_convolution", {{"padding", {1, 0}}}), images), floats({1, 1, 3}, {-3, -2, -17}));
    CHECK_EQ(run(make_op("quant_convolution", {{"padding_mode", "same_upper"}}), images),
             floats({1, 1, 3}, {-2, -17, 6}));
    CHECK_THROWS_WITH(run(make_op("quant_dot"), {matrices[0], matrices[1], counting({2, 2}), matrices[3]}),
                      Contains("cannot broadcast"));
}

TEST_CASE("a broadcast takes out_dyn_dims") {
    const expr n = expr::symbol("n", {1, 4});
    const operation spread = make_op("multibroadcast", {{"out_dyn_dims", {n, 2}}});
    CHECK_EQ(infer(spread, {{float_type, {2}}}).first, shape{float_type, {n, 2}});
    CHECK_EQ(run(spread, {counting({2}), noise({2, 1})}), floats({2, 2}, {0, 1, 0, 1}));
    CHECK_EQ(run(make_op("broadcast", {{"axis", 0}, {"out_dyn_dims", {2, 2}}}), {counting({2})}),
             floats({2, 2}, {0, 0, 1, 1}));
    CHECK_EQ(make_op("multibroadcast", {{"out_lens", {3}}, {"out_dyn_dims", value{}}}),
             make_op("multibroadcast", {{"out_lens", {3}}}));
}

} // namespace ingot::test
