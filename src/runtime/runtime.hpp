#pragma once

#include "src/runtime/program/host_program.hpp"

namespace ingot::runtime {

/// Needs no device: that is opened when a session is made.
executable make_executable(host_program program);

/// Null for an executable that is not a host program, as those for `ref` are not.
const host_program* program_of(const executable& exe);

/// A GPU of a family, `cuda` or `hip`.
struct gpu_probe {
    /// `sm_90a`, `sm_86`, `gfx942`, ...; empty if there is none.
    std::string chip;
    /// The card's name, or why there is none.
    std::string description;
};
gpu_probe probe_gpu(std::string_view family, int index = 0);

} // namespace ingot::runtime
