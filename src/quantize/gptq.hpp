#pragma once

#include <cstddef>
#include <vector>

// GPTQ's rule for rounding weights. Where a product's inputs x have the second moments H, errors e in a row of weights
// give its result the squared error e H e'. With H = L' D L for a unit lower triangle L, that is the sum over k of
// D[k] (e[k] + sum over j < k of L[k][j] e[j])^2. So the weights are rounded in turn, each after it has been moved by
// that inner sum, and later ones make up for the errors of earlier ones.
namespace ingot::quantizing {

/// The sums of x[j] * x[k] over the rows of an activation, for the j and k of each block of neighbours. Leaving out the
/// pairs between blocks keeps time and memory linear in the depth.
struct second_moments {
    std::size_t depth = 0;
    std::size_t block = 0;
    /// [blocks, block, block], with zeros beyond the depth.
    std::vector<float> sums;
    double rows = 0;

    explicit second_moments(std::size_t k);
    std::size_t blocks() const { return (depth + block - 1) / block; }
};

struct rounding_plan {
    struct block {
        /// Positions along the depth, from the largest input to the least.
        std::vector<std::size_t> order;
        /// The rows of L in that order, each up to the diagonal.
        std::vector<float> feedback;
    };

    /// What an error costs at each position along the depth.
    std::vector<float> importance;
    /// None if each weight is just rounded to its nearest code.
    std::vector<block> blocks;

    /// With no samples, from the largest weight at each position: a model's largest inputs tend to meet its least
    /// weights, so an error there is taken to cost more.
    explicit rounding_plan(const std::vector<float>& largest_weights);
    explicit rounding_plan(const second_moments& moments);
};

} // namespace ingot::quantizing
