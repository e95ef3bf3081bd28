// The functions of C's math library that take several primitives. None subtracts nearly equal numbers or overflows
// early.

#include "src/ir/op_registry.hpp"
#include "src/ops/elementwise/float_function.hpp"
#include "src/ops/quantization.hpp"
#include "src/ops/term.hpp"

#include <numbers>

namespace ingot::op {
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
    return where(equal(sum, 1) | equal(x, HUGE_VAL), x, log(sum) * (x / (sum - 1)));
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

/// It is exact at the normal powers of two, whose floor is often taken.
term binary_logarithm(const term& x) {
    const element_type word = x.type() == double_type ? int64_type : int32_type;
    const term fraction =
        term::call("bitwise_and", {x.then(bit_cast{word}), std::ldexp(1.0, format_of(x.type()).mantissa_bits) - 1});
    const term y = log(x) * std::numbers::log2e;
    return where(equal(fraction, 0), nearbyint(y), y);
}

struct definition {
    std::string_view name;
    double (*exact)(double);
    term (*formula)(const term&);
};

constexpr definition definitions[] = {
    {"acos", [](double x) { return std::acos(x); }, arccosine},
    {"acosh", [](double x) { return std::acosh(x); }, area_cosine},
    {"asin", [](double x) { return std::asin(x); }, arcsine},
    {"asinh", [](double x) { return std::asinh(x); }, area_sine},
    {"atan", [](double x) { return std::atan(x); }, arctangent},
    {"atanh", [](double x) { return std::atanh(x); }, area_tangent},
    {"cosh", [](double x) { return std::cosh(x); }, hyperbolic_cosine},
    {"expm1", [](double x) { return std::expm1(x); }, exp_m1},
    {"log1p", [](double x) { return std::log1p(x); }, log_1p},
    {"log2", [](double x) { return std::log2(x); }, binary_logarithm},
    {"sinh", [](double x) { return std::sinh(x); }, hyperbolic_sine},
    {"tan", [](double x) { return std::tan(x); }, tangent},
};

template <std::size_t Row>
struct elementary {
    static constexpr std::string_view name = definitions[Row].name;

    static double compute(double x) { return definitions[Row].exact(x); }
    static instruction_ref build(builder& b, instruction_ref x) { return definitions[Row].formula({b, x}).get(); }
};

const op_registration registered = []<std::size_t... Rows>(std::index_sequence<Rows...>) {
    return op_registration{float_function<elementary<Rows>>{}...};
}(std::make_index_sequence<std::size(definitions)>{});

} // namespace
} // namespace ingot::op
