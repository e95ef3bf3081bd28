#pragma once

#include <chrono>
#include <functional>
#include <optional>

namespace ingot {

/// While it lives, a parse, a compile or a run on this thread calls `check` about ten times a second, on this thread.
/// An exception from `check` stops that work and reaches its caller. Programs and sessions stay usable; the outputs of
/// a run, tied ones too, may be partly written.
class interrupt_scope {
public:
    explicit interrupt_scope(std::function<void()> check);
    interrupt_scope(const interrupt_scope&) = delete;
    interrupt_scope& operator=(const interrupt_scope&) = delete;
    ~interrupt_scope();

private:
    friend void check_interrupt();

    std::function<void()> check_;
    interrupt_scope* outer_;
    std::optional<std::chrono::milliseconds> due_;
};

/// Calls the check of this thread's innermost scope, if it is due. It takes nanoseconds, so any long loop can call it.
void check_interrupt();

} // namespace ingot
