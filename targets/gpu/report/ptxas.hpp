#pragma once

#include <string>

namespace ingot::gpu {

/// True if NVIDIA's assembler is on the PATH, and knows the chip. That of CUDA 13 has dropped those before sm_75.
bool has_ptxas(const std::string& chip);

/// What that says of a kernel.
struct ptxas_report {
    bool is_accepted = false;
    std::string text;
    int registers = 0;
    int spilled_bytes = 0;
    /// True if it warns, serialises `wgmma`, or drops `setmaxnreg`, all of which it otherwise accepts.
    bool complains = false;
};

ptxas_report run_ptxas(const std::string& ptx, const std::string& chip);

} // namespace ingot::gpu
