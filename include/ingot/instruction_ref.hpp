#pragma once

#include <cstddef>
#include <functional>
#include <iterator>

namespace ingot {

class instruction;
class module;
using module_ref = module*;
using const_module_ref = const module*;

/// Points to an instruction, or is null. It is also an iterator of the instruction's module, so `std::next(ins)` is the
/// instruction that follows, or the module's `end()`. It stays valid until the instruction is removed.
class instruction_ref {
public:
    using iterator_category = std::bidirectional_iterator_tag;
    using value_type = instruction;
    using difference_type = std::ptrdiff_t;
    using pointer = instruction*;
    using reference = instruction&;

    // These are inlined even in unoptimised code, where they would otherwise be most of the calls.
    constexpr instruction_ref() = default;
    [[gnu::always_inline]] constexpr instruction_ref(instruction* ins) : ins_(ins) {}
    [[gnu::always_inline]] constexpr operator instruction*() const { return ins_; }
    [[gnu::always_inline]] constexpr instruction* operator->() const { return ins_; }
    [[gnu::always_inline]] constexpr instruction& operator*() const { return *ins_; }

    /// An error past either end of the module.
    instruction_ref& operator++();
    instruction_ref& operator--();
    instruction_ref operator++(int);
    instruction_ref operator--(int);

    // Instructions do not lie side by side, so the pointer's arithmetic must not show through.
    void operator+(difference_type) const = delete;
    void operator-(difference_type) const = delete;
    void operator-(instruction_ref) const = delete;
    void operator[](difference_type) const = delete;

private:
    instruction* ins_ = nullptr;
};

} // namespace ingot

template <>
struct std::hash<ingot::instruction_ref> : std::hash<ingot::instruction*> {};
