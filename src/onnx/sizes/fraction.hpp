#pragma once

#include <ingot/expr.hpp>

namespace ingot::onnx {

/// An element that is known in terms of the sizes. Only a float has a denominator other than 1; it is positive.
///
/// An integer is the low bits of the numerator, as many as its type has. Sums and products keep that true, so the
/// wrapping can wait for an op that needs the value itself.
struct fraction {
    expr numerator;
    std::int64_t denominator = 1;
    /// The calls in which this is the element: those in which nothing wrapped that was taken to fit its type.
    expr holds_if = 1;
    /// False if a kernel might round it on the way, or divide by zero. It can then give a size, but not data.
    bool is_exact = true;

    void inherit(const fraction& source) {
        holds_if = both(holds_if, source.holds_if);
        is_exact = is_exact && source.is_exact;
    }
    bool is_certain() const { return is_exact && proved(holds_if); }
};

} // namespace ingot::onnx
