#pragma once

#include <vector>

namespace ingot::quantizing {

/// Rounds a row of weights so that their errors cancel on the mean input. What would be left there is the same for
/// every token or pixel, so no later sum averages it out.
///
/// This is GPTQ for inputs that are related only by their means, which takes one multiply-add for each weight: with r
/// the sum of `means[k]` times the error of each weight so far, the next is rounded from `weight - gains[k] * r`.
struct error_feedback {
    /// None, so that each weight goes to its nearest code.
    explicit error_feedback(std::size_t depth) : means(depth), gains(depth) {}
    error_feedback(const std::vector<double>& input_means, const std::vector<double>& mean_squares);

    std::vector<float> means;
    std::vector<float> gains;
};

} // namespace ingot::quantizing
