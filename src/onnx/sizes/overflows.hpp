#pragma once

#include "src/onnx/sizes/fraction.hpp"

#include <ingot/shape.hpp>

#include <unordered_set>

namespace ingot::onnx {

/// Decides what becomes of arithmetic on sizes that may not fit its type.
///
/// By the symbols' ranges, even `batch * seq` may overflow an int64, and `batch` an int32. Exporters count elements
/// that way, and their shapes must stay plain expressions. So a value that looks like a count is taken to fit, on a
/// condition. Any other is wrapped in the expression, or left to a kernel.
class overflows {
public:
    /// Tells of a tensor that the graph has. Memory limits the product of its sizes.
    void add_tensor(const shape& s);

    /// True if the host can evaluate `e` in every call.
    bool fits_int64(const expr& e) const;
    /// `x`, on the condition that it fits `type`, if that is to be expected.
    std::optional<fraction> taken_to_fit(fraction x, element_type type) const;
    /// `x` with the wrapping of `type` written out, if an expression can do that.
    std::optional<fraction> wrapped(fraction x, element_type type) const;
    /// The first of these two that gives something.
    std::optional<fraction> value_of(const fraction& x, element_type type) const;

private:
    double largest_magnitude(const expr& e, int depth) const;
    /// The largest coefficient among the terms of the tensors' element counts that have all factors of `term`, or 0.
    double coefficient_in_tensors(const expr_term& term) const;
    bool is_count(const expr& e, element_type type) const;

    std::unordered_set<expr> element_counts_;
};

} // namespace ingot::onnx
