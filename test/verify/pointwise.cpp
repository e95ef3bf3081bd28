#include "test/verify/table.hpp"

#include <cmath>

namespace ingot::test {
namespace {

const std::vector<double> special_reals{0, -0.0, 1, -1, 0.5, -2.5, 1.5, 3, -100, 6e4, 1e-4, HUGE_VAL, -HUGE_VAL, NAN};
/// The infinities become the type's limits.
const std::vector<double> special_integers{0, 1, -1, 2, -3, 7, 100, HUGE_VAL, -HUGE_VAL};
const types all_integers{int8_type,  uint8_type,  int16_type, uint16_type,
                         int32_type, uint32_type, int64_type, uint64_type};

/// One output for each op.
tensors apply_each(const std::vector<std::string>& names, const tensors& inputs) {
    tensors results;
    for (const std::string& name : names)
        results.push_back(inputs[0].op(name, {}, {inputs.begin() + 1, inputs.end()}));
    return results;
}

void float_functions(const table& t) {
    for (const std::string name : {"exp", "sin", "cos", "tanh", "erf", "sigmoid", "gelu", "recip", "leaky_relu"})
        t.add(name, all_floats, [=](const graph& g) { return (g.input({3, 67}) * 4).op(name); });
    for (const std::string name : {"sqrt", "rsqrt", "log"})
        t.add(name, all_floats, [=](const graph& g) { return g.input({3, 67}).op("abs").op(name); });
    t.add("elementary", all_floats, [](const graph& g) {
        const tensor x = g.input({67}) * 1.5;
        tensors results = apply_each({"acos", "asin", "asinh", "atan", "atanh", "cosh", "expm1", "log1p", "sinh"}, {x});
        results.insert(results.end(), {x.op("tan"), (x + 2).op("acosh")});
        return results;
    });
    t.add("gelu_tanh", common_floats,
          [](const graph& g) { return (g.input({257}) * 4).op("gelu", {{"approximate", true}}); });
    t.add("near_gates", common_floats, [](const graph& g) {
        const tensor x = g.input({67}) * 4;
        const tensor shared = (x * 0.5).op("erf");
        return tensors{x.op("erf") + 2, x.op("tanh") * 3 + 1, shared + 1, shared, (x * 2).op("tanh") + 1};
    });
    t.add("pow", all_floats, [](const graph& g) { return g.input({129}).op("abs").with("pow", {g.input({129})}); });
    t.add("constant_powers", common_floats, [](const graph& g) {
        const tensor x = g.input({65});
        tensors results;
        for (const double exponent : {0.0, 1.0, 2.0, 3.0, 0.5, -0.5, -1.0})
            results.push_back(x.with("pow", {x.number(exponent)}));
        return results;
    });
    t.add("large_angles", single, [](const graph& g) { return apply_each({"sin", "cos"}, {g.input({999}) * 1e5}); });
}

void special_values(const table& t) {
    for (const element_type type : all_floats) {
        t.add_combinations("special_functions", type, special_reals, 1, [](const tensors& x) {
            return apply_each({"exp", "log", "sqrt", "rsqrt", "sin", "cos", "tanh", "erf", "sigmoid", "recip"}, x);
        });
        t.add_combinations("special_exact", type, special_reals, 1, [](const tensors& x) {
            return apply_each({"neg", "abs", "floor", "ceil", "nearbyint", "relu", "sign", "isnan", "isinf"}, x);
        });
        t.add_combinations("special_binary", type, special_reals, 2, [](const tensors& x) {
            return apply_each({"add", "sub", "mul", "div", "min", "max", "equal", "less", "greater"}, x);
        });
        t.add_combinations("special_remainders", type, special_reals, 2,
                           [](const tensors& x) { return apply_each({"mod", "fmod"}, x); });
        t.add_combinations("special_pow", type, special_reals, 2,
                           [](const tensors& x) { return apply_each({"pow"}, x); });
        t.add_combinations("special_clip", type, special_reals, 3,
                           [](const tensors& x) { return apply_each({"clip"}, x); });
        t.add_combinations("nan_stays", type, special_reals, 1, [](const tensors& x) {
            return tensors{x[0] * 0, x[0].with("sub", x), x[0].with("div", x)};
        });
    }
}

void integers_and_bools(const table& t) {
    for (const element_type type : all_integers) {
        t.add_combinations("integer_arithmetic", type, special_integers, 2, [](const tensors& x) {
            return apply_each({"add", "sub", "mul", "div", "mod", "fmod", "min", "max", "pow"}, x);
        });
        t.add_combinations("integer_bits", type, special_integers, 2, [](const tensors& x) {
            return apply_each({"bitwise_and", "bitwise_or", "bitwise_xor", "equal", "less", "greater"}, x);
        });
        t.add_combinations("integer_shifts", type, special_integers, 2,
                           [](const tensors& x) { return apply_each({"shift_left", "shift_right"}, x); });
        t.add_combinations("integer_unary", type, special_integers, 1,
                           [](const tensors& x) { return apply_each({"neg", "abs", "relu", "sign"}, x); });
    }
    t.add_combinations("logic", bool_type, {0, 1}, 2, [](const tensors& x) {
        return apply_each({"logical_and", "logical_or", "logical_xor", "equal"}, {x[0].op("not"), x[1]});
    });
    t.add("scale_and_divide", {int8_type, int32_type}, [](const graph& g) {
        const tensor x = g.input({97});
        return tensors{x * 50 / x.number(50), x / x.number(4) * 4, x / x.number(-3)};
    });
    t.add("where", widths, [](const graph& g) {
        return g.input({5, 1, 33}, bool_type).with("where", {g.input({7, 1}), g.input({33})});
    });
}

void conversions(const table& t) {
    const auto to_every_type = [](const tensors& x) {
        tensors results;
        for (int type = bool_type; type < tuple_type; ++type)
            results.push_back(x[0].to(static_cast<element_type>(type)));
        return results;
    };
    std::vector<double> values = special_reals;
    values.insert(values.end(),
                  {0.3, 2.5, 127.5, 240, 255.9, 448, 464, 465, 2049, 65519, 65520, 3e9, -3e9, 1e19, 1e-7});
    for (int type = bool_type; type < tuple_type; ++type)
        t.add_combinations("convert", static_cast<element_type>(type), values, 1, to_every_type);
    t.add_combinations("convert_unsaturated", float_type, values, 1, [](const tensors& x) {
        tensors results;
        for (const element_type type : fp8_types)
            results.push_back(x[0].op("convert", {{"target_type", type}, {"saturate", false}}));
        return results;
    });
    t.add("cast_rounds", {half_type, bf16_type, fp8e4m3fn_type, int8_type},
          [](const graph& g) { return g.input({131}, float_type).to(g.type()).to(float_type); });
    t.add("narrowed_one_past_a_vector", {uint8_type, int16_type, int32_type, bf16_type},
          [](const graph& g) { return g.input({33}, int64_type).to(g.type()); });
    t.add("fp8_arithmetic", fp8_types, [](const graph& g) { return g.input({129}) * g.input({129}); });
    t.add("quantize", {int8_type, fp8e4m3fn_type}, [](const graph& g) {
        const tensor x = g.input({9, 130}, float_type);
        return (x / x.op("abs").reduce("max", {1}) * 127).op("nearbyint").to(g.type());
    });
}

void sizes_and_broadcasts(const table& t) {
    for (const dims& sizes : {dims{}, dims{0}, dims{3, 0, 2}, dims{1}, dims{1025}, dims{13, 31, 7}, dims{64, 4096}}) {
        t.add("chain_" + label(sizes), common_floats, [=](const graph& g) {
            const tensor x = g.input(sizes);
            return (x * g.input(sizes) + g.input(sizes)).op("relu") - x * 0.5;
        });
    }
    for (const dims& other : {dims{}, dims{24}, dims{7, 1}, dims{5, 1, 1}, dims{5, 1, 24}, dims{2, 1, 1, 1}})
        t.add("broadcast_" + label(other), common_floats,
              [=](const graph& g) { return g.input({5, 7, 24}) + g.input(other); });
    t.add("outer_sum", widths, [](const graph& g) { return g.input({37, 1}) + g.input({1, 41}); });
    t.add("rank_8", single,
          [](const graph& g) { return g.input({2, 1, 3, 1, 2, 1, 3, 2}) * g.input({1, 2, 3, 2, 1, 3, 1, 2}); });
    t.add("long_chain", common_floats, [](const graph& g) {
        const tensor start = g.input({77});
        tensor x = start;
        for (int i = 0; i < 100; ++i)
            x = (x * 0.5 + start).op("tanh");
        return x;
    });
    t.add("many_inputs", single, [](const graph& g) {
        tensor sum = g.input({19});
        for (int i = 0; i < 150; ++i)
            sum = sum + g.input({19});
        return sum;
    });
}

void kinds_of_output(const table& t) {
    t.add("output_is_input", widths, [](const graph& g) { return g.input({3, 11}); });
    t.add("output_is_literal", common_floats, [](const graph& g) { return g.weights({3, 11}); });
    t.add("output_is_folded", common_floats, [](const graph& g) { return (g.weights({3, 11}) * 2).op("exp"); });
    t.add("output_is_broadcast_scalar", single, [](const graph& g) { return g.weights({}).broadcast({5, 9}); });
    t.add("output_repeated", common_floats, [](const graph& g) {
        const tensor x = g.input({33});
        const tensor y = x.op("exp");
        return tensors{y, x, y, x.op("exp"), x, y.reshape({3, 11})};
    });
    t.add("output_also_used", common_floats, [](const graph& g) {
        const tensor y = g.input({6, 33}) * g.input({33});
        return tensors{y, y.op("tanh"), y.transpose({1, 0}), y.reduce("sum", {1})};
    });
    t.add("outputs_of_other_sizes", single,
          [](const graph& g) { return tensors{g.input({5}) * 2, g.input({0}) * 2, g.input({300, 3}) + 1}; });
    t.add("unused_input", single, [](const graph& g) {
        g.input({4});
        return g.input({5}).op("neg");
    });
    t.add("positions", {int64_type, float_type}, [](const graph& g) {
        const tensor row = g.source("iota", {{"length", 37}});
        const tensor x = g.input({37, 37});
        return row.with("greater", {row.reshape({37, 1})}).with("where", {x, row.to(g.type())});
    });
}

const table pointwise{
    "pointwise",
    {float_functions, special_values, integers_and_bools, conversions, sizes_and_broadcasts, kinds_of_output}};

} // namespace
} // namespace ingot::test
