#pragma once

#include "src/ops/term.hpp"

namespace ingot::op {

/// (rows [count, length, 1 or 2], roots [length, 2]) gives the first `kept` frequencies [count, kept, 2] of those real
/// or complex numbers, not scaled. The roots are e^(-2 pi i k / length), or for the `inverse` their conjugates.
struct fft {
    static constexpr std::string_view name = "fft";
    expr kept = 1;
    bool inverse = false;

    static auto reflect(auto& self) { return fields(field("kept", self.kept), field("inverse", self.inverse)); }
    shape compute_shape(const input_shapes& inputs) const;
    instruction_ref decompose(builder& b, const input_refs& inputs) const;
};

/// The first `kept` frequencies [count, kept, 2] of rows [count, length, 1 or 2] of `transform_type`.
term fourier_transform(builder& b, const term& rows, const expr& kept, bool inverse = false);

/// The type in which a signal of `length` numbers is transformed. An `fft` takes float32. Other lengths take one long
/// sum for each frequency, in a wider type than the signal's, so that those of a constant signal cancel far below its
/// rounding.
element_type transform_type(element_type signal, const expr& length);

} // namespace ingot::op
