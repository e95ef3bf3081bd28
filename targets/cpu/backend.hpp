#pragma once

#include "targets/codegen/backend.hpp"

namespace ingot::cpu {

std::unique_ptr<codegen::backend> make_backend(const kernel::machine& machine = kernel::host_machine());

} // namespace ingot::cpu
