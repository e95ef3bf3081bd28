#include "src/runtime/memory/memory_guard.hpp"

#include <ingot/error.hpp>

#include <algorithm>

namespace ingot::runtime {
namespace {

constexpr std::uint8_t nan_byte = 0xFF;
/// Not NaN's byte, so that storing an unwritten value out of bounds shows too. Read as a float, it is NaN or huge.
constexpr std::uint8_t guard_byte = 0xFE;
constexpr std::size_t guard_bytes = guarded_buffer::guard_bytes;

bool takes(const launch_variant& variant, const buffer_ref& buffer) {
    return std::ranges::any_of(variant.arguments, [&](const kernel_argument& argument) {
        const auto* passed = std::get_if<buffer_ref>(&argument);
        return passed != nullptr && *passed == buffer;
    });
}

/// Values are immutable, so the first kernel that is given a buffer is the one that writes it.
std::string describe(const host_program& program, const buffer_ref& buffer) {
    std::string name =
        buffer.where == buffer_ref::space::output
            ? to_text("output ", buffer.index, " '", program.outputs[buffer.index].name, "'")
            : to_text(buffer.where == buffer_ref::space::variable ? "variable " : "scratch buffer ", buffer.index);
    for (const host_step& step : program.steps) {
        const auto* kernel = std::get_if<launch_step>(&step);
        if (kernel != nullptr && std::ranges::any_of(kernel->variants, [&](auto& it) { return takes(it, buffer); }))
            return to_text(name, ", which kernel ", kernel->info.name, " writes");
    }
    return name;
}

} // namespace

void arm_guards(device& where, const call_plan& plan, char* scratch, void* stream) {
    where.fill(scratch, guard_byte, plan.scratch_bytes, stream);
    for (const guarded_buffer& it : plan.guarded)
        where.fill(scratch + it.offset, nan_byte, it.bytes, stream);
}

void check_guards(const loaded_program& loaded, const call_plan& plan, const char* scratch, void* stream) {
    device& where = loaded.get_device();
    std::array<std::uint8_t, guard_bytes> before{};
    std::array<std::uint8_t, guard_bytes> after{};
    const auto is_written = [](std::uint8_t byte) { return byte != guard_byte; };

    for (const guarded_buffer& it : plan.guarded) {
        where.copy(before.data(), scratch + it.offset - guard_bytes, guard_bytes, stream);
        where.copy(after.data(), scratch + it.offset + it.bytes, guard_bytes, stream);
        where.wait(stream);
        if (const auto* byte = std::ranges::find_if(after, is_written); byte != after.end())
            fail("a write past the end of ", describe(loaded.program(), it.buffer), ": at byte ",
                 it.bytes + static_cast<std::size_t>(byte - after.begin()), " of its ", it.bytes);
        if (const auto* byte = std::ranges::find_if(before, is_written); byte != before.end())
            fail("a write before the start of ", describe(loaded.program(), it.buffer), ": at byte ",
                 byte - before.end());
    }
}

} // namespace ingot::runtime
