#pragma once

#include <ingot/module.hpp>

namespace ingot::passes {

/// A convolution of an image that is upsampled to the nearest pixel becomes a transposed one of the image itself. Taps
/// that read the same pixel have their constant weights added, so a 3x3 window behind a doubling takes 4 products
/// for 9.
struct convolve_repeats {
    static std::string name() { return "convolve_repeats"; }
    static void apply(module& m);
};

} // namespace ingot::passes
