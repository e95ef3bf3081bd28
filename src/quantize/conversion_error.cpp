#include <ingot/precision.hpp>

#include <algorithm>
#include <cmath>
#include <limits>
#include <ostream>

namespace ingot {
namespace {

constexpr double unknown = std::numeric_limits<double>::quiet_NaN();

/// Of a tensor, of all tensors of a sequence, or of an optional that may have no value.
std::vector<double> elements_of(const argument& result) {
    if (!result.is_sequence())
        return result.is_none() ? std::vector<double>{} : result.reals();
    std::vector<double> all;
    for (const argument& item : result.items())
        std::ranges::copy(item.reals(), std::back_inserter(all));
    return all;
}

conversion_error error_of(const argument& original, const argument& converted) {
    if (original.get_shape() != converted.get_shape() || original.is_none() != converted.is_none())
        return {{}, unknown, unknown, unknown};
    const std::vector<double> xs = elements_of(original);
    const std::vector<double> ys = elements_of(converted);
    double largest = 0;
    double xx = 0;
    double yy = 0;
    double xy = 0;
    double differences = 0;
    for (std::size_t i = 0; i < xs.size(); ++i) {
        const double x = xs[i];
        const double y = ys[i];
        if (!std::isfinite(x) || !std::isfinite(y)) {
            if (x != y && !(std::isnan(x) && std::isnan(y)))
                return {{}, unknown, unknown, unknown};
            continue;
        }
        largest = std::fmax(largest, std::abs(x - y));
        xx += x * x;
        yy += y * y;
        xy += x * y;
        differences += (x - y) * (x - y);
    }
    if (largest == 0)
        return {};
    return {{}, largest, std::sqrt(differences / xx), xy == 0 ? 0 : xy / std::sqrt(xx) / std::sqrt(yy)};
}

double worse(double so_far, double next, bool larger_is_worse) {
    return std::isnan(next) || (larger_is_worse ? next > so_far : next < so_far) ? next : so_far;
}

} // namespace

std::vector<conversion_error> measure_conversion(const executable& original, const executable& converted,
                                                 const std::vector<parameter_map>& samples) {
    if (samples.empty())
        fail("measuring a conversion's error needs at least one sample of the inputs");
    std::vector<conversion_error> errors;
    for (const tensor_info& output : original.outputs())
        errors.push_back({output.name});
    for (const parameter_map& sample : samples) {
        const std::vector<argument> expected = original.eval(sample);
        const std::vector<argument> actual = converted.eval(sample);
        if (expected.size() != errors.size() || actual.size() != errors.size())
            fail("the original gives ", expected.size(), " tensors for ", errors.size(),
                 " outputs, and the converted model ", actual.size());
        for (std::size_t i = 0; i < errors.size(); ++i) {
            const conversion_error next = error_of(expected[i], actual[i]);
            errors[i].largest = worse(errors[i].largest, next.largest, true);
            errors[i].relative = worse(errors[i].relative, next.relative, true);
            errors[i].cosine = worse(errors[i].cosine, next.cosine, false);
        }
    }
    return errors;
}

std::ostream& operator<<(std::ostream& out, const conversion_error& found) {
    return out << found.output << ": largest error " << found.largest << ", relative error " << found.relative
               << ", cosine " << found.cosine;
}

} // namespace ingot
