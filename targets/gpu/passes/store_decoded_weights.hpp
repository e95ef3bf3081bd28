#pragma once

#include <ingot/module.hpp>

namespace ingot::passes {

/// Where a product is sure to have many rows, has a kernel of its own decode its quantised weights into scratch memory.
/// Each tile of rows would otherwise decode them again, on the units that multiply.
struct store_decoded_weights {
    static std::string name() { return "store_decoded_weights"; }
    static void apply(module& m);
};

} // namespace ingot::passes
