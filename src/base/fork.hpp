#pragma once

#include <mutex>

#include <pthread.h>

namespace ingot {

/// The one mutex that guards `State`. A fork waits for it, so that the child finds it free and the state whole.
template <class State>
std::mutex& fork_safe_mutex() {
    static std::mutex mutex;
    [[maybe_unused]] static const int registered =
        ::pthread_atfork([] { mutex.lock(); }, [] { mutex.unlock(); }, [] { mutex.unlock(); });
    return mutex;
}

} // namespace ingot
