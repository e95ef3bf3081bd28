#pragma once

#include <ingot/kernel.hpp>

namespace ingot::kernel {

/// What device code from any compiler says of one of its kernels.
struct entry_point {
    /// The chip that it is for, such as `sm_80` or `gfx942`.
    std::string processor;
    /// Of the parameters that a launch passes.
    std::vector<int> parameter_bytes;
    int most_threads = 1024;
};

/// Reads PTX for `nvptx`, and a code object for `amdgpu`. An error says what else `code` is, or that it lacks the
/// kernel.
entry_point describe_entry(architecture arch, const std::string& code, const std::string& name);

} // namespace ingot::kernel
