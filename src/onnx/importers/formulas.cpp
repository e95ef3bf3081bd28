// The activations that take several ops. None subtracts nearly equal numbers or overflows early.

#include "src/onnx/term.hpp"

namespace ingot::onnx {
namespace {

term log_1p(const term& x) { return term::call("log1p", {x}); }
term exp_m1(const term& x) { return term::call("expm1", {x}); }

term softplus(const term& x) { return max(x, 0) + log_1p(exp(-abs(x))); }
term softsign(const term& x) { return x / (1 + abs(x)); }
term mish(const term& x) { return x * tanh(softplus(x)); }

term elu(node& n, const term& x) { return where(x < 0, n.real_or("alpha", 1) * exp_m1(x), x); }

term celu(node& n, const term& x) {
    const double alpha = n.real_or("alpha", 1);
    return where(x < 0, alpha * exp_m1(x / alpha), x);
}

term selu(node& n, const term& x) {
    const double alpha = n.real_or("alpha", 1.67326319217681884765625);
    return n.real_or("gamma", 1.05070102214813232421875) * where(x < 0, alpha * exp_m1(x), x);
}

term thresholded_relu(node& n, const term& x) { return where(x > n.real_or("alpha", 1), x, 0); }

term gelu(node& n, const term& x) {
    const bool approximate = n.choice("approximate", {"none", "tanh"}) == "tanh";
    return x.then(make_op("gelu", {{"approximate", approximate}}));
}

term swish(const term& x, double alpha) { return x * term::call("sigmoid", {x * alpha}); }
term hard_sigmoid(const term& x, double alpha, double beta) { return clamp(x * alpha + beta, 0, 1); }

/// Computes in float32 at least, and rounds once.
importer formula(term (*function)(node&, const term&)) {
    return [function](node& n) { return function(n, real_input(n, 0)).to(n.input(0)->type()); };
}

importer formula(term (*function)(const term&)) {
    return [function](node& n) { return function(real_input(n, 0)).to(n.input(0)->type()); };
}

/// The second input of a gated activation.
term gated_value(node& n) { return real_input(n, 1).broadcast(n.input(0)->dims()); }

term import_shrink(node& n) {
    const term given = input_term(n, 0);
    const term x = given.to(is_float(given.type()) ? compute_type(given.type()) : double_type);
    const double bias = n.real_or("bias", 0);
    const double limit = n.real_or("lambd", 0.5);
    // A double does not hold every int64, so a whole bias is added in the input's own type.
    const term value = is_integer(given.type()) && round_to(given.type(), bias) == bias ? given : x;
    return where(x < -limit, value + bias, where(x > limit, value - bias, 0)).to(given.type());
}

const importer_registration registered{
    {"Celu", formula(celu)},
    {"Elu", formula(elu)},
    {"GeGLU", formula([](node& n, const term& x) { return gelu(n, x) * gated_value(n); })},
    {"Gelu", [](node& n) { return gelu(n, input_term(n, 0)); }},
    {"HardSigmoid",
     formula([](node& n, const term& x) { return hard_sigmoid(x, n.real_or("alpha", 0.2), n.real_or("beta", 0.5)); })},
    {"HardSwish", formula([](const term& x) { return x * hard_sigmoid(x, 1.0 / 6, 0.5); })},
    {"Mish", formula(mish)},
    {"Selu", formula(selu)},
    {"Shrink", import_shrink},
    {"Softplus", formula(softplus)},
    {"Softsign", formula(softsign)},
    {"SwiGLU", formula([](node& n, const term& x) { return swish(x, n.real_or("alpha", 1)) * gated_value(n); })},
    {"Swish", formula([](node& n, const term& x) { return swish(x, n.real_or("alpha", 1)); })},
    {"ThresholdedRelu", formula(thresholded_relu)},
    {"com.microsoft.QuickGelu", formula([](node& n, const term& x) { return swish(x, n.real_or("alpha", 1.702)); })},
};

} // namespace
} // namespace ingot::onnx
