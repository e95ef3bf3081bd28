#pragma once

#include <ingot/module.hpp>

namespace ingot::passes {

/// Makes a 1x1 convolution the product of its filters by its image, if its result leaves the program through
/// elementwise ops. The pixels are then the columns, so that result has its channels first and needs no transpose. It
/// runs before decomposition.
struct keep_channels_first {
    static std::string name() { return "keep_channels_first"; }
    static void apply(module& m);
};

} // namespace ingot::passes
