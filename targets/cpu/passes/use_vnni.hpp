#pragma once

#include <ingot/module.hpp>

namespace ingot::passes {

/// VNNI multiplies uint8 by int8. So an int8 `quant_dot` with constant weights takes its left operand plus 128, and
/// 128 times each column's sum is subtracted from its result. The shift moves back to where the codes are made, and
/// cancels there if they were uint8 at first.
struct use_vnni {
    static std::string name() { return "use_vnni"; }
    static void apply(module& m);
};

} // namespace ingot::passes
