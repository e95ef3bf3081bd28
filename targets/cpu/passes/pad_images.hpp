#pragma once

#include <ingot/module.hpp>

namespace ingot::passes {

/// Has a convolution of few channels, such as a network's first, read a copy of its image that has the borders and
/// keeps the channels last. Each line of a window is then contiguous and needs no test, where the channels alone would
/// not fill a vector. Integer codes keep their channels apart. A channels-first image of more channels of floats gets
/// the copy too, if its windows would be gathered, and so does one under large windows with a stride. It runs before
/// decomposition.
struct pad_images {
    static std::string name() { return "pad_images"; }
    void apply(module& m) const;
};

} // namespace ingot::passes
