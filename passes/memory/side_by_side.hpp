#pragma once

#include <ingot/module.hpp>

namespace ingot {

/// For each position of `module::instructions`: the last of the next 64 kernels that does not depend on the kernel
/// there, and so could run beside it. Where there is none, it is the position itself.
std::vector<std::size_t> last_kernels_beside(const module& m);

} // namespace ingot
