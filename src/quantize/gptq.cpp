#include "src/quantize/gptq.hpp"

#include "src/runtime/device/cpu/parallel.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>

namespace ingot::quantizing {
namespace {

constexpr std::size_t largest_block = 1024;
/// The share of the mean square that every input is taken to have besides. It keeps H positive, and an input that the
/// samples left quiet may not stay so.
constexpr double damping = 0.01;

std::size_t even_block(std::size_t depth) {
    const std::size_t count = (depth + largest_block - 1) / largest_block;
    return (depth + count - 1) / count;
}

/// The rows of L, for H = L' D L. `lower` has H's lower triangle in a square, and is used up.
std::vector<float> factorize(std::vector<double>& lower, std::size_t size) {
    std::vector<float> feedback(size * (size - 1) / 2);
    for (std::size_t k = size - 1; k > 0; --k) {
        const double* last = &lower[k * size];
        const double pivot = std::max(last[k], damping);
        for (std::size_t i = 0; i < k; ++i) {
            const double factor = last[i] / pivot;
            feedback[k * (k - 1) / 2 + i] = static_cast<float>(factor);
            for (std::size_t j = 0; j <= i; ++j)
                lower[i * size + j] -= factor * last[j];
        }
    }
    return feedback;
}

} // namespace

second_moments::second_moments(std::size_t k) : depth(k), block(even_block(k)), sums(blocks() * block * block) {}

rounding_plan::rounding_plan(const std::vector<float>& largest_weights) : importance(largest_weights.size(), 1) {
    constexpr double least_share = 0.125;
    const double mean =
        std::accumulate(largest_weights.begin(), largest_weights.end(), 0.0) / static_cast<double>(importance.size());
    for (std::size_t k = 0; k < importance.size() && mean > 0; ++k)
        importance[k] = static_cast<float>(std::pow(std::max(largest_weights[k] / mean, least_share), -1.5));
}

rounding_plan::rounding_plan(const second_moments& moments) : importance(moments.depth, 1) {
    const std::size_t width = moments.block;
    const auto sum_at = [&](std::size_t j, std::size_t k) -> double { return moments.sums[j * width + k % width]; };
    double mean = 0;
    for (std::size_t k = 0; k < moments.depth; ++k)
        mean += sum_at(k, k) / static_cast<double>(moments.depth);
    if (!std::isnormal(mean))
        return;
    for (std::size_t k = 0; k < moments.depth; ++k)
        importance[k] = static_cast<float>(sum_at(k, k) / mean + damping);

    // With few rows for its width, a block's correlations are mostly chance.
    const double trust = moments.rows / (moments.rows + static_cast<double>(width) / 4);
    blocks.resize(moments.blocks());
    runtime::parallel_ranges(std::ssize(blocks), [&](std::size_t begin, std::size_t end) {
        for (std::size_t number = begin; number < end; ++number) {
            const std::size_t size = std::min(width, moments.depth - number * width);
            std::vector<std::size_t>& order = blocks[number].order;
            order.resize(size);
            std::iota(order.begin(), order.end(), number * width);
            std::ranges::sort(order, {}, [&](std::size_t k) { return std::pair{-importance[k], k}; });
            std::vector<double> lower(size * size);
            for (std::size_t i = 0; i < size; ++i) {
                for (std::size_t j = 0; j < i; ++j)
                    lower[i * size + j] = trust * sum_at(order[i], order[j]) / mean;
                lower[i * size + i] = importance[order[i]];
            }
            blocks[number].feedback = factorize(lower, size);
        }
    });
}

} // namespace ingot::quantizing
