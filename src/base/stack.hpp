#pragma once

#include <functional>
#include <optional>

/// CPU kernels keep their tiles on the stack, and LLVM and the importer recurse. The caller's thread may have a stack
/// that is too small for either.
namespace ingot {

inline constexpr std::size_t large_stack_bytes = std::size_t{8} << 20U;

/// Calls `work` on this thread, with at least half of `large_stack_bytes` free. If the thread's own stack has less,
/// it switches to one that the thread then keeps.
void call_with_large_stack(const std::function<void()>& work);

/// The same for any callable, with its result and no allocation.
template <class Work>
auto with_large_stack(const Work& work) {
    if constexpr (std::is_void_v<decltype(work())>) {
        call_with_large_stack(std::cref(work));
    } else {
        std::optional<decltype(work())> result;
        call_with_large_stack([&] { result.emplace(work()); });
        return std::move(*result);
    }
}

} // namespace ingot
