#include "src/quantize/outliers.hpp"

#include <algorithm>
#include <cmath>

namespace ingot::quantizing {

std::vector<double> shrink_outliers(second_moments& moments) {
    // Times the median channel's root mean square.
    constexpr double largest_usual = 2;
    const std::size_t width = moments.block;
    std::vector<double> factors;
    for (std::size_t k = 0; k < moments.depth; ++k)
        factors.push_back(std::sqrt(moments.sums[(k * width) + (k % width)]));
    std::vector<double> sorted = factors;
    std::ranges::sort(sorted);
    const double limit = largest_usual * sorted[sorted.size() / 2];
    if (limit == 0 || sorted.back() <= limit)
        return {};
    for (double& factor : factors)
        factor = std::sqrt(std::max(factor / limit, 1.0));
    for (std::size_t j = 0; j < moments.depth; ++j)
        for (std::size_t k = j - (j % width); k < std::min(j - (j % width) + width, moments.depth); ++k)
            moments.sums[(j * width) + (k % width)] /= static_cast<float>(factors[j] * factors[k]);
    return factors;
}

stored_weights scaled_by_depth(const stored_weights& weights, const std::vector<double>& factors) {
    const argument scaled{shape{float_type, {weights.rows(), weights.depth()}}};
    weights.for_each_strip([&](std::size_t first, std::span<const float> values) {
        float* next = reinterpret_cast<float*>(scaled.data()) + (first * factors.size());
        for (; !values.empty(); values = values.subspan(factors.size()))
            next = std::ranges::transform(values, factors, next, [](float x, double factor) {
                       return static_cast<float>(x * factor);
                   }).out;
    });
    return {scaled};
}

} // namespace ingot::quantizing
