#pragma once

#include <ingot/module.hpp>

namespace ingot::passes {

/// Shortens the way from int32 sums or codes to the next codes, where all scales on it are constants. The division by
/// the new scale moves into the constants before it. Codes that are only dequantised again stay floats, and are
/// clamped.
struct fold_requantize {
    static std::string name() { return "fold_requantize"; }
    static void apply(module& m);
};

} // namespace ingot::passes
