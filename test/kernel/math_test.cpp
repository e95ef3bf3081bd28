#include "test/kernel/elementwise.hpp"
#include <ingot/kernel_math.hpp>

#include <ingot/error.hpp>

#include <doctest/doctest.h>

#include <cmath>
#include <numbers>
#include <random>

namespace {

using namespace ingot;
using exact = long double;
using numbers = std::vector<double>;

constexpr double infinity = std::numeric_limits<double>::infinity();
constexpr int samples = 20000;

/// The error in units of the last place of `wanted`. A wrong NaN, infinity or sign of zero is infinitely wrong.
double ulp_error(element_type type, double got, exact wanted) {
    const double rounded = type == float_type ? static_cast<float>(wanted) : static_cast<double>(wanted);
    if (std::isnan(rounded) || std::isnan(got))
        return std::isnan(rounded) && std::isnan(got) ? 0 : infinity;
    if (std::isinf(rounded) || wanted == 0)
        return got == rounded && std::signbit(got) == std::signbit(rounded) ? 0 : infinity;
    const float_format& format = format_of(type);
    const int exponent = std::max(std::ilogb(wanted), 1 - format.bias);
    return static_cast<double>(std::ldexp(std::abs(got - wanted), format.mantissa_bits - exponent));
}

numbers special_numbers(element_type type) {
    const float_format& format = format_of(type);
    const double least_normal = std::ldexp(1.0, 1 - format.bias);
    const double last_place = std::ldexp(1.0, -format.mantissa_bits);
    numbers all{std::numeric_limits<double>::quiet_NaN()};
    for (const double x :
         {0.0, least_normal * last_place, least_normal * (1 - last_place), least_normal, 0.5, 1 - last_place / 2, 1.0,
          1 + last_place, 2.0, 2.5, 3.0, 1 / last_place + 1, 2 / last_place, format.largest, infinity})
        all.insert(all.end(), {x, -x});
    return all;
}

class sampler {
public:
    explicit sampler(element_type type) : type_(type) {}

    double between(double low, double high) {
        return round_to(type_, std::uniform_real_distribution{low, high}(random_));
    }
    /// Every exponent is as likely as any other.
    double any() {
        const std::uint64_t bits = random_();
        return read_real(type_, &bits);
    }

private:
    element_type type_;
    std::mt19937_64 random_;
};

/// The whole range, more densely where the functions bend, and the neighbours of multiples of pi / 2.
numbers unary_inputs(element_type type) {
    numbers all = special_numbers(type);
    sampler pick(type);
    const double exp_range = (format_of(type).bias + format_of(type).mantissa_bits + 3) * std::numbers::ln2;
    for (int i = 0; i < samples; ++i)
        all.insert(all.end(),
                   {pick.any(), pick.between(-1.5, 1.5), pick.between(-7, 7), pick.between(-exp_range, exp_range),
                    pick.between(-3e5, 3e5), std::round(pick.between(0, 1e5)) * std::numbers::pi / 2});
    // Of all float64 and of all float32, these lie closest to a multiple of pi / 2.
    all.insert(all.end(), {std::ldexp(6381956970095103.0, 797), std::ldexp(16367173.0, 72)});
    return all;
}

std::vector<argument> binary_inputs(element_type type) {
    numbers first;
    numbers second;
    const auto add = [&](double a, double b) {
        first.push_back(a);
        second.push_back(b);
    };
    for (const double a : special_numbers(type))
        for (const double b : special_numbers(type))
            add(a, b);
    sampler pick(type);
    const double largest_logarithm = std::log(format_of(type).largest);
    for (int i = 0; i < samples / 2; ++i) {
        add(pick.any(), pick.any());
        add(pick.between(-100, 100), std::round(pick.between(-20, 20)));
        for (const double base : {std::abs(pick.any()), pick.between(0.5, 2), pick.between(0.999, 1.001)})
            add(base, pick.between(-1.1, 1.1) * largest_logarithm / std::log(base));
    }
    return {test::padded_list(type, first), test::padded_list(type, second)};
}

using exact_function = std::function<exact(exact, exact)>;

void check_errors(const std::vector<argument>& inputs, const test::elementwise_body& body,
                  const exact_function& reference, double bound) {
    const element_type type = inputs.front().get_shape().type();
    const numbers first = inputs.front().reals();
    const numbers second = inputs.back().reals();
    std::vector<exact> wanted;
    for (std::size_t i = 0; i < first.size(); ++i)
        wanted.push_back(reference(first[i], second[i]));

    for (const test::vector_unit& unit : test::vector_units()) {
        const numbers got = test::run_elementwise(unit, inputs, body).front().reals();
        double worst = 0;
        std::size_t worst_at = 0;
        for (std::size_t i = 0; i < got.size(); ++i) {
            if (const double error = ulp_error(type, got[i], wanted[i]); error > worst) {
                worst = error;
                worst_at = i;
            }
        }
        INFO(to_text(type, " on ", unit.machine.processor, " with ", unit.lanes, " lanes: ", std::hexfloat,
                     first[worst_at], ", ", second[worst_at], " gives ", got[worst_at]));
        CHECK(worst <= bound);
    }
    CHECK(test::compiles_for_gpus(type, body));
}

void check_unary(kernel::value (*function)(const kernel::value&), exact (*reference)(exact), double bound) {
    for (const element_type type : {float_type, double_type})
        check_errors(
            {test::padded_list(type, unary_inputs(type))},
            [&](const kernel::values& x) { return kernel::values{function(x[0])}; },
            [&](exact x, exact) { return reference(x); }, bound);
}

void check_binary(kernel::value (*function)(const kernel::value&, const kernel::value&),
                  const exact_function& reference, double bound) {
    for (const element_type type : {float_type, double_type})
        check_errors(
            binary_inputs(type), [&](const kernel::values& x) { return kernel::values{function(x[0], x[1])}; },
            reference, bound);
}

} // namespace

TEST_SUITE("math") {
    TEST_CASE("exp is within its bound") { check_unary(kernel::exp, expl, 1.5); }
    TEST_CASE("log is within its bound") { check_unary(kernel::log, logl, 1.5); }
    TEST_CASE("sin is within its bound") { check_unary(kernel::sin, sinl, 3); }
    TEST_CASE("cos is within its bound") { check_unary(kernel::cos, cosl, 3); }
    TEST_CASE("tanh is within its bound") { check_unary(kernel::tanh, tanhl, 3); }
    TEST_CASE("erf is within its bound") { check_unary(kernel::erf, erfl, 2.5); }
    TEST_CASE("rsqrt is within its bound") {
        check_unary(kernel::rsqrt, [](exact x) { return 1 / std::sqrt(x); }, 1.5);
    }
    TEST_CASE("pow is within its bound, and has C's special cases") { check_binary(kernel::pow, powl, 2); }
    TEST_CASE("fmod is exact") { check_binary(kernel::fmod, fmodl, 0); }

    TEST_CASE("erf and tanh reach exactly one, so that GELU of a large negative number is zero") {
        const argument x = test::padded_list(float_type, numbers{-4, -10, -1e4, -1e30});
        const auto results = test::run_elementwise(test::vector_units().front(), {x}, [](const kernel::values& in) {
            return kernel::values{kernel::erf(in[0]), kernel::tanh(in[0] * 3)};
        });
        for (const argument& result : results)
            for (std::size_t i = 0; i < 4; ++i)
                CHECK(result.reals()[i] == -1);
    }

    TEST_CASE("a function refuses a type that it is not written for") {
        kernel::function f(kernel::host_machine(), "refused");
        CHECK_THROWS_WITH_AS(kernel::exp(f.integer(int32_type, 1)), "exp takes float or double in a kernel, not int32",
                             error);
    }
}
