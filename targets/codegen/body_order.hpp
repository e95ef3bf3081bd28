#pragma once

#include <ingot/module.hpp>

namespace ingot::codegen {

/// A body's instructions, each just ahead of its first use. Bodies that differ only in their order give the same list,
/// as a model's first layer and its later ones do, which find their shared values made already.
std::vector<instruction_ref> in_order_of_use(const module& body);

} // namespace ingot::codegen
