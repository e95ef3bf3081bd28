#include "src/runtime/size_index.hpp"

namespace ingot::runtime {
namespace {

size_index::variant index_variant(expr_table& table, const launch_variant& launch) {
    size_index::variant made{.guard = table.add(launch.guard)};
    for (std::size_t axis = 0; axis < made.grid.size(); ++axis)
        made.grid.at(axis) = table.add(launch.grid.at(axis));
    for (const kernel_argument& argument : launch.arguments) {
        const expr* size = std::get_if<expr>(&argument);
        if (size == nullptr)
            made.addresses.push_back(made.arguments.size());
        made.arguments.push_back(table.add(size != nullptr ? *size : 0));
    }
    return made;
}

} // namespace

size_index::size_index(const host_program& program) {
    for (const host_step& step : program.steps) {
        std::vector<variant>& own = variants.emplace_back();
        if (const auto* launch = std::get_if<launch_step>(&step))
            for (const launch_variant& each : launch->variants)
                own.push_back(index_variant(table, each));
    }
    std::unordered_map<std::size_t, std::size_t> slots;
    for (const scratch_buffer& buffer : program.scratch) {
        scratch_bytes.push_back(table.add(buffer.bytes));
        scratch_slots.push_back(slots.try_emplace(buffer.slot, slots.size()).first->second);
    }
    slot_count = slots.size();
}

} // namespace ingot::runtime
