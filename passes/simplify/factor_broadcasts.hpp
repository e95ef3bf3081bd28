#pragma once

#include <ingot/module.hpp>

namespace ingot::passes {

/// Where a product or a convolution of single pixels reads a concat of features, and some of those are the same in
/// every row or pixel, their share of the sums is taken once.
struct factor_broadcasts {
    static std::string name() { return "factor_broadcasts"; }
    static void apply(module& m);
};

} // namespace ingot::passes
