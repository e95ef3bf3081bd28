#include "src/quantize/error_feedback.hpp"

#include <cmath>
#include <numeric>

namespace ingot::quantizing {

error_feedback::error_feedback(const std::vector<double>& input_means, const std::vector<double>& mean_squares)
    : error_feedback(input_means.size()) {
    // An input may vary more than the samples show: by these shares of its own mean square, and of that of all.
    constexpr double own_doubt = 0.1;
    constexpr double common_doubt = 0.01;
    const double typical = std::reduce(mean_squares.begin(), mean_squares.end()) / static_cast<double>(means.size());
    if (typical == 0)
        return;
    // How well the weights from k on can make up for an error.
    double reach = 0;
    for (std::size_t k = means.size(); k-- > 0;) {
        const double mean = input_means[k] / std::sqrt(typical);
        const double variance = (mean_squares[k] / typical * (1 + own_doubt)) - (mean * mean) + common_doubt;
        reach += mean * mean / variance;
        means[k] = static_cast<float>(mean);
        gains[k] = static_cast<float>(mean / variance / (1 + reach));
    }
}

} // namespace ingot::quantizing
