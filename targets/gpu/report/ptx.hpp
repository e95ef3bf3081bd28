#pragma once

#include "targets/gpu/report/listing.hpp"

#include <ingot/machine_code.hpp>

namespace ingot::gpu {

/// Reads the one kernel of a module.
listing parse_ptx(std::string_view ptx);

instruction_mix count_ptx_instructions(const listing& code);

} // namespace ingot::gpu
