#include <ingot/interrupt.hpp>

#include <ctime>
#include <utility>

namespace ingot {
namespace {

thread_local interrupt_scope* innermost = nullptr;

/// The coarse clock is a read of memory, whatever the machine's source of time.
std::chrono::milliseconds coarse_time() {
    timespec now = {};
    ::clock_gettime(CLOCK_MONOTONIC_COARSE, &now);
    return std::chrono::seconds(now.tv_sec) + std::chrono::milliseconds(now.tv_nsec / 1'000'000);
}

} // namespace

interrupt_scope::interrupt_scope(std::function<void()> check)
    : check_(std::move(check)), outer_(std::exchange(innermost, this)) {}

interrupt_scope::~interrupt_scope() { innermost = outer_; }

void check_interrupt() {
    constexpr std::chrono::milliseconds period{100};
    interrupt_scope* scope = innermost;
    if (scope == nullptr)
        return;
    const std::chrono::milliseconds now = coarse_time();
    if (!scope->due_) {
        scope->due_ = now + period;
    } else if (now >= *scope->due_) {
        scope->check_();
        scope->due_ = coarse_time() + period;
    }
}

} // namespace ingot
