#pragma once

#include <cmath>

namespace ingot::op {

/// A sum that keeps what each addition rounds away (Neumaier's method). A plain sum of many equal terms drifts by more
/// than a kernel in double may err.
class precise_sum {
public:
    void operator+=(double x) {
        const double next = sum_ + x;
        lost_ += std::abs(sum_) >= std::abs(x) ? (sum_ - next) + x : (x - next) + sum_;
        sum_ = next;
    }

    double total() const { return std::isfinite(sum_) ? sum_ + lost_ : sum_; }

private:
    double sum_ = 0;
    double lost_ = 0;
};

} // namespace ingot::op
