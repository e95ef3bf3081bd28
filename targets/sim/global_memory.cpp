#include "targets/sim/global_memory.hpp"

#include "targets/kernel/simulation.hpp"

#include <ingot/error.hpp>

namespace ingot::sim {
namespace {

/// The argument whose buffer holds the access, or else the one that starts nearest to it.
std::size_t nearest_argument(const runtime::launch& work, const memory_access& what) {
    const auto distance = [&](std::size_t i) {
        return std::min(what.address - work.arguments[i], work.arguments[i] - what.address);
    };
    std::size_t nearest = 0;
    for (std::size_t i = 0; i < work.arguments.size(); ++i) {
        if (what.lies_within(work.arguments[i], work.extents[i]))
            return i;
        if (distance(i) < distance(nearest))
            nearest = i;
    }
    return nearest;
}

} // namespace

char* access_global(const runtime::launch& work, const memory_access& what, std::int64_t parameter) {
    const std::size_t i =
        parameter == kernel::any_parameter ? nearest_argument(work, what) : static_cast<std::size_t>(parameter);
    const bool is_inside = what.lies_within(work.arguments[i], work.extents[i]);
    if (!is_inside || !what.is_aligned()) [[unlikely]]
        fail("thread ", what.thread, what.writes ? " writes " : " reads ", what.bytes, " bytes at address ",
             static_cast<std::int64_t>(what.address - work.arguments[i]), " of argument ", i,
             is_inside ? to_text(", misaligned: it must be a multiple of ", what.alignment)
                       : to_text(", out of bounds: the buffer has ", work.extents[i], " bytes"));
    return reinterpret_cast<char*>(what.address);
}

} // namespace ingot::sim
