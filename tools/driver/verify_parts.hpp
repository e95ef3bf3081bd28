#pragma once

#include "criteria.hpp"
#include "report.hpp"

namespace ingot::driver {

enum class part_kind : std::uint8_t {
    /// One instruction, on the values that it gets in the reference.
    instruction,
    /// The program up to an instruction.
    prefix,
};

/// Verifies a part for each instruction, and adds a table of them to `r`. True if all pass.
bool verify_parts(program p, part_kind kind, const target& t, const target& reference, const parameter_map& inputs,
                  criteria bounds, report& r);

} // namespace ingot::driver
