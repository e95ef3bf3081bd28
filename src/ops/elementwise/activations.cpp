// The elementwise ops that are made of other ones.

#include "src/ir/op_registry.hpp"
#include "src/ops/elementwise/float_function.hpp"

#include <numbers>

namespace ingot::op {
namespace {

using enum pointwise_kind;

/// A function of one number that needs no rounding, and so is built in the input's own type.
template <class Op>
struct exact_function : Op {
    static value attributes() { return {{"pointwise", true}}; }
    shape compute_shape(const input_shapes& inputs) const { return only_input(inputs, type_class::numbers); }

    argument evaluate(const shape& output, const input_values& inputs) const {
        return with_exact_type(output.type(), [&]<class T>(T) {
            const elements<T> x{inputs[0]};
            return tabulate(output, [&](std::int64_t i) { return Op::compute(x[i]); });
        });
    }

    instruction_ref decompose(builder& b, const input_refs& inputs) const { return Op::build(b, inputs[0]); }
};

instruction_ref scaled(builder& b, instruction_ref x, double factor) {
    return apply(b, mul, x, b.scalar_like(x, factor));
}

instruction_ref plus_one(builder& b, instruction_ref x) { return apply(b, add, x, b.scalar_like(x, 1)); }

struct relu {
    static constexpr std::string_view name = "relu";

    template <class T>
    static T compute(T x) {
        return larger(x, T{});
    }
    static instruction_ref build(builder& b, instruction_ref x) { return apply(b, max, x, b.scalar_like(x, 0)); }
};

/// NaN stays NaN.
struct sign {
    static constexpr std::string_view name = "sign";

    template <class T>
    static T compute(T x) {
        if (x > 0)
            return 1;
        return x < 0 ? static_cast<T>(-1) : x;
    }
    static instruction_ref build(builder& b, instruction_ref x) {
        instruction_ref zero = b.scalar_like(x, 0);
        instruction_ref not_positive = apply(b, where, apply(b, less, x, zero), b.scalar_like(x, -1), x);
        return apply(b, where, apply(b, greater, x, zero), b.scalar_like(x, 1), not_positive);
    }
};

struct leaky_relu {
    static constexpr std::string_view name = "leaky_relu";
    double alpha = 0.01;

    static auto reflect(auto& self) { return fields(field("alpha", self.alpha)); }
    double compute(double x) const { return x < 0 ? alpha * x : x; }
    instruction_ref build(builder& b, instruction_ref x) const {
        instruction_ref negative = apply(b, less, x, b.scalar_like(x, 0));
        return apply(b, where, negative, scaled(b, x, alpha), x);
    }
};

struct elu {
    static constexpr std::string_view name = "elu";
    double alpha = 1;

    static auto reflect(auto& self) { return fields(field("alpha", self.alpha)); }
    double compute(double x) const { return x > 0 ? x : alpha * std::expm1(x); }

    instruction_ref build(builder& b, instruction_ref x) const {
        instruction_ref positive = apply(b, greater, x, b.scalar_like(x, 0));
        return apply(b, where, positive, x, scaled(b, b.add(make_op("expm1"), x), alpha));
    }
};

struct recip {
    static constexpr std::string_view name = "recip";

    static double compute(double x) { return 1 / x; }
    static instruction_ref build(builder& b, instruction_ref x) { return apply(b, div, b.scalar_like(x, 1), x); }
};

struct sigmoid {
    static constexpr std::string_view name = "sigmoid";

    static double compute(double x) { return 1 / (1 + std::exp(-x)); }
    static instruction_ref build(builder& b, instruction_ref x) {
        return recip::build(b, plus_one(b, apply(b, exp, apply(b, neg, x))));
    }
};

struct gelu {
    static constexpr std::string_view name = "gelu";
    /// Uses tanh in place of erf.
    bool approximate = false;

    static constexpr double root_half = std::numbers::sqrt2 / 2;
    static constexpr double root_two_over_pi = std::numbers::sqrt2 * std::numbers::inv_sqrtpi;
    static constexpr double cubic = 0.044715;

    static auto reflect(auto& self) { return fields(field("approximate", self.approximate)); }
    double compute(double x) const {
        if (approximate)
            return x / 2 * (1 + std::tanh(root_two_over_pi * (x + cubic * x * x * x)));
        return x / 2 * std::erfc(-x * root_half);
    }
    instruction_ref build(builder& b, instruction_ref x) const {
        instruction_ref gate = plus_one(b, approximate ? tanh_term(b, x) : apply(b, erf, scaled(b, x, root_half)));
        return apply(b, mul, scaled(b, x, 0.5), gate);
    }
    static instruction_ref tanh_term(builder& b, instruction_ref x) {
        instruction_ref factor = plus_one(b, scaled(b, apply(b, mul, x, x), cubic));
        return apply(b, tanh, apply(b, mul, scaled(b, x, root_two_over_pi), factor));
    }
};

struct isinf {
    static constexpr std::string_view name = "isinf";

    static value attributes() { return {{"pointwise", true}}; }
    static shape compute_shape(const input_shapes& inputs) {
        return only_input(inputs, type_class::floats).with_type(bool_type);
    }
    static argument evaluate(const shape& output, const input_values& inputs) {
        const elements<double> x{inputs[0]};
        return tabulate(output, [&](std::int64_t i) { return std::isinf(x[i]) ? 1.0 : 0.0; });
    }
    static instruction_ref decompose(builder& b, const input_refs& inputs) {
        instruction_ref magnitude = apply(b, abs, widen(b, inputs[0]));
        return apply(b, equal, magnitude, b.scalar_like(magnitude, HUGE_VAL));
    }
};

/// (x, lowest, highest), all of one shape. Where the bounds cross, the result is the highest.
struct clip {
    static constexpr std::string_view name = "clip";

    static value attributes() { return {{"pointwise", true}}; }
    static shape compute_shape(const input_shapes& inputs) {
        inputs.expect_count(3);
        return common_input(inputs, type_class::numbers);
    }
    static argument evaluate(const shape& output, const input_values& inputs) {
        return with_exact_type(output.type(), [&]<class T>(T) {
            const elements<T> x{inputs[0]};
            const elements<T> lowest{inputs[1]};
            const elements<T> highest{inputs[2]};
            return tabulate(output, [&](std::int64_t i) { return smaller(larger(x[i], lowest[i]), highest[i]); });
        });
    }
    static instruction_ref decompose(builder& b, const input_refs& inputs) {
        return apply(b, min, apply(b, max, inputs[0], inputs[1]), inputs[2]);
    }
};

const op_registration registered{
    exact_function<relu>{},
    exact_function<sign>{},
    float_function<leaky_relu>{},
    float_function<elu>{},
    float_function<recip>{},
    float_function<sigmoid>{},
    float_function<gelu>{},
    isinf{},
    clip{},
};

} // namespace
} // namespace ingot::op
