#include "src/base/stack.hpp"

#include <ingot/error.hpp>

#include <boost/context/detail/fcontext.hpp>

#include <cstdint>
#include <memory>
#include <utility>

#include <pthread.h>
#include <sys/mman.h>

namespace ingot {
namespace {

namespace context = boost::context::detail;

/// Wider than a kernel's frame, which could step over a single page.
constexpr std::size_t guard_bytes = std::size_t{1} << 20U;

struct stack_bounds {
    std::uintptr_t bottom = 0;
    std::size_t bytes = 0;

    /// False too on a stack that is not this one, such as that of the caller's own fiber.
    bool has_room_below(const void* frame) const {
        const std::uintptr_t room = reinterpret_cast<std::uintptr_t>(frame) - bottom;
        return room >= large_stack_bytes / 2 && room <= bytes;
    }
};

stack_bounds bounds_of_thread() {
    pthread_attr_t attributes;
    if (::pthread_getattr_np(::pthread_self(), &attributes) != 0)
        return {};
    void* bottom = nullptr;
    std::size_t bytes = 0;
    ::pthread_attr_getstack(&attributes, &bottom, &bytes);
    ::pthread_attr_destroy(&attributes);
    return {reinterpret_cast<std::uintptr_t>(bottom), bytes};
}

struct unmapper {
    void operator()(char* guard) const { ::munmap(guard, guard_bytes + large_stack_bytes); }
};
using mapped_stack = std::unique_ptr<char, unmapper>;

mapped_stack map_stack() {
    void* guard = ::mmap(nullptr, guard_bytes + large_stack_bytes, PROT_READ | PROT_WRITE,
                         MAP_PRIVATE | MAP_ANONYMOUS | MAP_STACK, -1, 0);
    if (guard == MAP_FAILED)
        throw out_of_memory("out of memory: cannot map a larger stack for this thread");
    ::mprotect(guard, guard_bytes, PROT_NONE);
    return mapped_stack(static_cast<char*>(guard));
}

struct switched_call {
    const std::function<void()>* work;
    std::exception_ptr failure;

    /// An exception cannot leave a stack, so it is carried over.
    static void enter(context::transfer_t caller) {
        auto& call = *static_cast<switched_call*>(caller.data);
        try {
            (*call.work)();
        } catch (...) {
            call.failure = std::current_exception();
        }
        context::jump_fcontext(caller.fctx, nullptr);
    }
};

} // namespace

void call_with_large_stack(const std::function<void()>& work) {
    thread_local stack_bounds current = bounds_of_thread();
    if (current.has_room_below(__builtin_frame_address(0))) {
        work();
        return;
    }

    thread_local mapped_stack spare;
    mapped_stack stack = spare ? std::move(spare) : map_stack();
    char* bottom = stack.get() + guard_bytes;
    const stack_bounds outer = std::exchange(current, {reinterpret_cast<std::uintptr_t>(bottom), large_stack_bytes});
    switched_call call{&work};
    context::jump_fcontext(context::make_fcontext(bottom + large_stack_bytes, large_stack_bytes, switched_call::enter),
                           &call);
    current = outer;
    spare = std::move(stack);
    if (call.failure)
        std::rethrow_exception(call.failure);
}

} // namespace ingot
