#pragma once

#include <ingot/verify.hpp>

namespace ingot::verification {

/// An element that is not what was expected, and what is known that could excuse it.
struct suspect {
    std::size_t output = 0;
    std::size_t index = 0;
    element_type type = float_type;
    double actual = 0;
    double expected = 0;
    /// The error that is allowed.
    double allowed = 0;
    /// Rounding could move it so far that no tolerance can be derived.
    bool is_unstable = false;
};

/// An element of a row-major host tensor.
double element_of(const argument& tensor, std::size_t index);

/// True for equal numbers, and for two NaNs.
bool same_value(double a, double b);

/// The suspects that legal differences in rounding do not explain. If `expected_is_ref`, an element may also be
/// near what `ref` gives when it rounds nothing but casts, since a target may keep extra precision.
std::vector<suspect> unexplained(std::vector<suspect> suspects, const program& p, const parameter_map& inputs,
                                 const verify_options& options, bool expected_is_ref);

} // namespace ingot::verification
