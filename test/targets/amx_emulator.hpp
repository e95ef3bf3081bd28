#pragma once

#include <csignal>
#include <cstddef>

namespace ingot::test {

/// While one lives, a processor without AMX runs AMX's instructions in the handler of SIGILL, as Intel's manual defines
/// them. It ends the process where the manual has a fault.
class amx_emulator {
public:
    amx_emulator();
    amx_emulator(const amx_emulator&) = delete;
    amx_emulator& operator=(const amx_emulator&) = delete;
    ~amx_emulator();

    /// Those that it has run.
    static std::size_t products();

private:
    struct sigaction before_{};
};

} // namespace ingot::test
