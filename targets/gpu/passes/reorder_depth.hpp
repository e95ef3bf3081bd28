#pragma once

#include <ingot/module.hpp>

namespace ingot::passes {

/// A product of a flattened image, whose depth runs over the channels first, takes it in the order in which it lies:
/// with the channels last. Its constant weights are stored in that order too.
struct reorder_depth {
    static std::string name() { return "reorder_depth"; }
    void apply(module& m) const;
};

} // namespace ingot::passes
