#pragma once

#include "targets/fused/backend.hpp"

namespace ingot::cpu {

std::unique_ptr<fused::backend> make_backend(const kernel::machine& machine = kernel::host_machine());

} // namespace ingot::cpu
