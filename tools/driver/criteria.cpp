#include "criteria.hpp"

#include <algorithm>
#include <cmath>
#include <limits>

namespace ingot::driver {
namespace {

/// The root mean square of the differences, over the largest magnitude in either. The library's comparison sees to
/// the elements that are not finite.
double rms_error(const argument& actual, const argument& expected) {
    const std::vector<double> got = actual.reals();
    const std::vector<double> wanted = expected.reals();
    double largest = std::numeric_limits<double>::min();
    const auto is_finite = [&](std::size_t i) { return std::isfinite(got[i]) && std::isfinite(wanted[i]); };
    for (std::size_t i = 0; i < got.size(); ++i)
        if (is_finite(i))
            largest = std::max({largest, std::abs(got[i]), std::abs(wanted[i])});
    double sum = 0;
    for (std::size_t i = 0; i < got.size(); ++i)
        if (is_finite(i))
            sum += std::pow(got[i] / largest - wanted[i] / largest, 2) / static_cast<double>(got.size());
    return std::sqrt(sum);
}

} // namespace

criteria::criteria(const options& given) : rms(given.rms_tolerance) {
    if (given.atol || given.rtol)
        settings.tolerance = tolerance{given.atol.value_or(0), given.rtol.value_or(0)};
    else if (rms)
        settings.tolerance = tolerance{std::numeric_limits<double>::infinity()};
}

verify_report criteria::compare(const program& p, const parameter_map& inputs, const std::vector<argument>& actual,
                                std::vector<argument> expected) const {
    if (expected.empty() && !rms)
        return compare_with_ref(p, inputs, actual, settings);
    if (expected.empty())
        expected = evaluate(p.compile(make_target("ref")), inputs);
    verify_report found = compare_outputs(p, inputs, actual, expected, settings);
    for (std::size_t i = 0; rms && i < found.outputs.size(); ++i) {
        output_report& output = found.outputs[i];
        if (!output.problem.empty() || !is_float(output.type.type()))
            continue;
        if (const double error = rms_error(actual[i], expected[i]); error > *rms)
            output.problem = to_text("the RMS error is ", error, ", above ", *rms);
    }
    return found;
}

} // namespace ingot::driver
