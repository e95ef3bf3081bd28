// The functions of floats that take several primitives. None subtracts nearly equal numbers or overflows early.

#include "src/onnx/term.hpp"

#include <limits>
#include <numbers>

namespace ingot::onnx {
namespace {

using std::numbers::ln2;
using std::numbers::pi;
using std::numbers::sqrt2;

/// From here on, 1 is nothing beside a square, even in float64.
constexpr double huge = 1e9;

/// An odd function's value at `x`, from that at its magnitude. Zero keeps its sign.
term with_sign_of(const term& x, const term& magnitude) { return where(x < 0, -magnitude, where(x > 0, magnitude, x)); }

/// The quotient undoes the rounding of 1 + x.
term log_1p(const term& x) {
    const term sum = x + 1;
    return where(equal(sum, 1) | equal(x, std::numeric_limits<double>::infinity()), x, log(sum) * (x / (sum - 1)));
}

term exp_m1(const term& x) {
    const term power = exp(x);
    return where(equal(power, 1), x, where(abs(x) < 1, tanh(x * 0.5) * (power + 1), power - 1));
}

/// The angle is taken from the nearest multiple of pi / 4, which leaves a tangent below 0.42 for the power series.
term arctangent(const term& x) {
    const term a = abs(x);
    const term steep = a > sqrt2 + 1;
    const term middle = a > sqrt2 - 1;
    const term t = where(steep, -1, where(middle, a - 1, a)) / where(steep, a, where(middle, a + 1, 1));
    const term square = t * t;
    const int last = x.type() == double_type ? 41 : 19;
    term series = 1.0 / last;
    for (int k = last - 2; k >= 3; k -= 2)
        series = 1.0 / k - square * series;
    const term rest = t - t * square * series;
    return with_sign_of(x, where(steep, rest + pi / 2, where(middle, rest + pi / 4, rest)));
}

term arcsine(const term& x) { return arctangent(x / sqrt((1 - x) * (1 + x))); }
term arccosine(const term& x) { return 2 * arctangent(sqrt((1 - x) / (1 + x))); }
term tangent(const term& x) { return term::call("sin", {x}) / cos(x); }

term hyperbolic_cosine(const term& x) {
    const term root = exp(abs(x) * 0.5);
    return root * 0.5 * root + 0.5 / (root * root);
}

term hyperbolic_sine(const term& x) { return tanh(x) * hyperbolic_cosine(x); }

term area_sine(const term& x) {
    const term a = abs(x);
    return with_sign_of(x, where(a > huge, log(a) + ln2, log_1p(a + a * a / (1 + sqrt(1 + a * a)))));
}

term area_cosine(const term& x) { return where(x > huge, log(x) + ln2, log_1p(x - 1 + sqrt(x - 1) * sqrt(x + 1))); }
term area_tangent(const term& x) { return with_sign_of(x, 0.5 * log_1p(2 * abs(x) / (1 - abs(x)))); }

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
    return where(x < -limit, x + bias, where(x > limit, x - bias, 0)).to(given.type());
}

const importer_registration registered{
    {"Acos", formula(arccosine)},
    {"Acosh", formula(area_cosine)},
    {"Asin", formula(arcsine)},
    {"Asinh", formula(area_sine)},
    {"Atan", formula(arctangent)},
    {"Atanh", formula(area_tangent)},
    {"Celu", formula(celu)},
    {"Cosh", formula(hyperbolic_cosine)},
    {"Elu", formula(elu)},
    {"Expm1", formula(exp_m1)},
    {"GeGLU", formula([](node& n, const term& x) { return gelu(n, x) * gated_value(n); })},
    {"Gelu", [](node& n) { return gelu(n, input_term(n, 0)); }},
    {"HardSigmoid",
     formula([](node& n, const term& x) { return hard_sigmoid(x, n.real_or("alpha", 0.2), n.real_or("beta", 0.5)); })},
    {"HardSwish", formula([](const term& x) { return x * hard_sigmoid(x, 1.0 / 6, 0.5); })},
    {"Log1p", formula(log_1p)},
    {"Mish", formula(mish)},
    {"Selu", formula(selu)},
    {"Shrink", import_shrink},
    {"Sinh", formula(hyperbolic_sine)},
    {"Softplus", formula(softplus)},
    {"Softsign", formula(softsign)},
    {"SwiGLU", formula([](node& n, const term& x) { return swish(x, n.real_or("alpha", 1)) * gated_value(n); })},
    {"Swish", formula([](node& n, const term& x) { return swish(x, n.real_or("alpha", 1)); })},
    {"Tan", formula(tangent)},
    {"ThresholdedRelu", formula(thresholded_relu)},
    {"com.microsoft.QuickGelu", formula([](node& n, const term& x) { return swish(x, n.real_or("alpha", 1.702)); })},
};

} // namespace
} // namespace ingot::onnx
