#pragma once

#include <ingot/module.hpp>

namespace ingot::passes {

/// Decomposes attention and transposed convolutions by one step, into the `dot`s and `convolution`s that they are made
/// of. The passes ahead of `decompose` narrow, quantise and lay out only those two. It is in decompose.cpp.
struct expose_products {
    static std::string name() { return "expose_products"; }
    static void apply(module& m);
};

} // namespace ingot::passes
