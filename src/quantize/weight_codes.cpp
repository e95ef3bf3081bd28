#include "src/quantize/weight_codes.hpp"

#include "src/runtime/device/cpu/parallel.hpp"

#include <algorithm>
#include <array>
#include <atomic>
#include <bit>
#include <cmath>
#include <limits>
#include <mutex>

namespace ingot::quantizing {
namespace {

/// The value of each code of a float of 16 bits.
const std::vector<float>& values_of_codes(element_type type) {
    const auto tabulate = [](element_type narrow) {
        std::vector<float> values(std::size_t{1} << 16U);
        for (std::size_t i = 0; i < values.size(); ++i) {
            const auto code = static_cast<std::uint16_t>(i);
            values[i] = static_cast<float>(read_real(narrow, &code));
        }
        return values;
    };
    static const std::vector<float> halves = tabulate(half_type);
    static const std::vector<float> brain_floats = tabulate(bf16_type);
    return type == half_type ? halves : brain_floats;
}

/// Calls `use` with a function from an element's number to its value.
template <class Use>
void with_reader(const argument& tensor, const Use& use) {
    const element_type type = tensor.get_shape().type();
    if (type == float_type)
        use([values = reinterpret_cast<const float*>(tensor.data())](std::size_t i) { return values[i]; });
    else
        use([codes = reinterpret_cast<const std::uint16_t*>(tensor.data()),
             values = values_of_codes(type).data()](std::size_t i) { return values[codes[i]]; });
}

void read_rows(const stored_weights& weights, std::size_t first, std::size_t count, float* to) {
    const std::size_t rows = weights.rows();
    const std::size_t depth = weights.depth();
    with_reader(weights.tensor, [&](const auto& element) {
        if (!weights.transposed) {
            for (std::size_t i = 0; i < count * depth; ++i)
                to[i] = element(first * depth + i);
            return;
        }
        constexpr std::size_t line = 16;
        for (std::size_t start = 0; start < depth; start += line)
            for (std::size_t i = 0; i < count; ++i)
                for (std::size_t k = start; k < std::min(start + line, depth); ++k)
                    to[i * depth + k] = element(k * rows + first + i);
    });
}

/// No less than `wanted`, so that nothing is clipped, and never 0.
float scale_for(double wanted) {
    const float nearest = std::max(static_cast<float>(wanted), std::numeric_limits<float>::min());
    return nearest >= wanted ? nearest : std::nextafter(nearest, HUGE_VALF);
}

/// NaN if any is. As integers, the bits of magnitudes compare in vectors.
float largest_magnitude(std::span<const float> values) {
    std::int32_t most = 0;
    for (const float x : values)
        most = std::max(most, std::bit_cast<std::int32_t>(std::abs(x)));
    return std::bit_cast<float>(most);
}

} // namespace

void stored_weights::for_each_strip(const std::function<void(std::size_t, std::span<float>)>& body) const {
    const auto strips = static_cast<std::int64_t>((rows() + strip_rows - 1) / strip_rows);
    runtime::parallel_ranges(strips, [&](std::size_t begin, std::size_t end) {
        std::vector<float> values;
        for (std::size_t first = begin * strip_rows; first < end * strip_rows; first += strip_rows) {
            const std::size_t count = std::min(strip_rows, rows() - first);
            values.resize(count * depth());
            read_rows(*this, first, count, values.data());
            body(first, values);
        }
    });
}

bool stored_weights::is_finite() const {
    std::atomic<bool> finite = true;
    // The order of the elements does not matter.
    stored_weights{tensor}.for_each_strip([&](std::size_t, std::span<const float> values) {
        if (!std::isfinite(largest_magnitude(values)))
            finite = false;
    });
    return finite;
}

std::vector<float> stored_weights::largest_by_depth() const {
    std::vector<float> largest(depth());
    std::mutex updating;
    for_each_strip([&](std::size_t, std::span<const float> values) {
        const std::scoped_lock lock(updating);
        for (; !values.empty(); values = values.subspan(largest.size()))
            std::ranges::transform(largest, values, largest.begin(),
                                   [](float most, float x) { return std::max(most, std::abs(x)); });
    });
    return largest;
}

double largest_code(element_type type) { return round_to(type, std::numeric_limits<double>::infinity()); }

weight_codes codes_by_row(const stored_weights& weights, const std::vector<double>& factors,
                          const error_feedback& feedback, element_type type) {
    const std::size_t depth = weights.depth();
    const argument codes{shape{type, {weights.rows(), depth}}};
    const auto highest = static_cast<float>(largest_code(type));
    const bool is_whole = is_integer(type);
    std::array<float, 256> values_of{};
    for (std::size_t code = 0; code < values_of.size(); ++code) {
        const auto byte = static_cast<std::uint8_t>(code);
        values_of.at(code) = static_cast<float>(read_real(type, &byte));
    }
    std::vector<double> spread = factors;
    spread.resize(depth, factors.front());
    std::vector<float> scales(weights.rows());
    weights.for_each_strip([&](std::size_t i, std::span<float> values) {
        for (; !values.empty(); values = values.subspan(depth), ++i) {
            const std::span<float> row = values.first(depth);
            std::ranges::transform(row, spread, row.begin(),
                                   [](float x, double factor) { return static_cast<float>(x * factor); });
            const float scale = scale_for(largest_magnitude(row) / double{highest});
            char* next = codes.data() + i * depth;
            float error = 0;
            for (std::size_t k = 0; k < depth; ++k, ++next) {
                const float wanted = row[k] / scale;
                const float moved = std::clamp(wanted - (feedback.gains[k] * error), -highest, highest);
                if (is_whole)
                    *next = static_cast<char>(static_cast<int>(nearest_whole(moved)));
                else
                    write_real(type, next, moved);
                error += feedback.means[k] * (values_of[static_cast<std::uint8_t>(*next)] - wanted);
            }
            scales[i] = scale;
        }
    });
    return {codes, argument::from_values(shape{float_type, {weights.rows(), 1}}, scales)};
}

} // namespace ingot::quantizing
