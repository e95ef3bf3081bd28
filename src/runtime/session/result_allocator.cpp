#include "src/runtime/device/device.hpp"

#include <ingot/error.hpp>
#include <ingot/result_allocator.hpp>

#include <utility>

namespace ingot {
namespace {

const result_allocator_scope*& innermost() {
    thread_local const result_allocator_scope* scope = nullptr;
    return scope;
}

} // namespace

result_allocator_scope::result_allocator_scope(result_allocator allocate)
    : allocate_(std::move(allocate)), outer_(std::exchange(innermost(), this)) {}

result_allocator_scope::~result_allocator_scope() { innermost() = outer_; }

std::shared_ptr<char> result_allocator_scope::allocate(std::size_t bytes) {
    if (innermost() == nullptr)
        return nullptr;
    std::shared_ptr<char> memory = innermost()->allocate_(bytes);
    constexpr std::size_t alignment = runtime::device::allocation_alignment;
    if (memory == nullptr || reinterpret_cast<std::uintptr_t>(memory.get()) % alignment != 0)
        fail("the allocator for results must give ", bytes, " bytes at a multiple of ", alignment);
    return memory;
}

} // namespace ingot
