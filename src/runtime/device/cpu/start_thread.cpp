#include "src/runtime/device/cpu/start_thread.hpp"

#include "src/base/stack.hpp"

#include <csignal>
#include <memory>
#include <tuple>

#include <pthread.h>

namespace ingot::runtime {

std::error_code start_thread(std::function<void()> work) {
    sigset_t blocked;
    sigset_t before;
    ::sigfillset(&blocked);
    for (const int number : {SIGSEGV, SIGBUS, SIGFPE, SIGILL, SIGTRAP, SIGSYS, SIGPROF})
        ::sigdelset(&blocked, number);
    auto owned = std::make_unique<std::function<void()>>(std::move(work));
    const auto enter = [](void* given) -> void* {
        (*std::unique_ptr<std::function<void()>>(static_cast<std::function<void()>*>(given)))();
        return nullptr;
    };

    pthread_attr_t attributes;
    ::pthread_attr_init(&attributes);
    ::pthread_attr_setstacksize(&attributes, large_stack_bytes);
    ::pthread_attr_setdetachstate(&attributes, PTHREAD_CREATE_DETACHED);
    ::pthread_sigmask(SIG_BLOCK, &blocked, &before);
    pthread_t thread = {};
    const int status = ::pthread_create(&thread, &attributes, enter, owned.get());
    ::pthread_sigmask(SIG_SETMASK, &before, nullptr);
    ::pthread_attr_destroy(&attributes);
    if (status == 0)
        std::ignore = owned.release();
    return {status, std::generic_category()};
}

} // namespace ingot::runtime
