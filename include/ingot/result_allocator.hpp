#pragma once

#include <functional>
#include <memory>

namespace ingot {

/// Gives `bytes` of memory on the session's device, at a multiple of 256, that work on the call's stream may use at
/// once. The call may drop it while such work is queued, so it must be used again only in that stream's order.
using result_allocator = std::function<std::shared_ptr<char>(std::size_t bytes)>;

/// While it lives, `session::run_on_device` on this thread takes the outputs of a program with control flow or sizes
/// from data from `allocate`, and not from the driver. An exception from it becomes the call's.
class result_allocator_scope {
public:
    explicit result_allocator_scope(result_allocator allocate);
    result_allocator_scope(const result_allocator_scope&) = delete;
    result_allocator_scope& operator=(const result_allocator_scope&) = delete;
    ~result_allocator_scope();

    /// Memory from this thread's innermost scope, or null if there is none.
    static std::shared_ptr<char> allocate(std::size_t bytes);

private:
    result_allocator allocate_;
    const result_allocator_scope* outer_;
};

} // namespace ingot
