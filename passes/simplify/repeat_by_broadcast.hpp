#pragma once

#include <ingot/module.hpp>

namespace ingot::passes {

/// A gather whose constant indices repeat each element equally often, as in upsampling to the nearest pixel, becomes a
/// broadcast, which looks nothing up.
struct repeat_by_broadcast {
    static std::string name() { return "repeat_by_broadcast"; }
    static void apply(module& m);
};

} // namespace ingot::passes
