#pragma once

#include <string>

namespace ingot::test {

/// True if NVIDIA's assembler is on the PATH.
bool has_ptxas();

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

} // namespace ingot::test
