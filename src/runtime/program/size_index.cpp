#include "src/runtime/program/size_index.hpp"

#include <algorithm>

namespace ingot::runtime {
namespace {

size_index::variant index_variant(expr_table& table, const launch_variant& launch) {
    size_index::variant made{.binary = launch.binary, .guard = table.add(launch.guard)};
    for (std::size_t axis = 0; axis < made.grid.size(); ++axis)
        made.grid.at(axis) = table.add(launch.grid.at(axis));
    for (const kernel_argument& argument : launch.arguments) {
        const expr* size = std::get_if<expr>(&argument);
        if (const auto* buffer = std::get_if<buffer_ref>(&argument); size == nullptr)
            made.addresses.emplace_back(made.arguments.size(),
                                        buffer != nullptr ? std::optional{*buffer} : std::nullopt);
        made.arguments.push_back(table.add(size != nullptr ? *size : 0));
    }
    return made;
}

} // namespace

size_index::size_index(const host_program& program) {
    for (const host_step& step : program.steps) {
        std::vector<variant>& own = variants.emplace_back();
        std::size_t most = 0;
        const auto* launch = std::get_if<launch_step>(&step);
        if (launch != nullptr) {
            for (const launch_variant& each : launch->variants) {
                own.push_back(index_variant(table, each));
                most = std::max(most, each.arguments.size());
            }
        }
        const totals before = before_step.back();
        before_step.push_back({before.launches + (launch != nullptr ? 1 : 0), before.most_arguments + most});
    }
    std::unordered_map<std::size_t, std::size_t> slots;
    for (const scratch_buffer& buffer : program.scratch) {
        scratch_bytes.push_back(table.add(buffer.bytes));
        scratch_slots.push_back(slots.try_emplace(buffer.slot, slots.size()).first->second);
    }
    slot_count = slots.size();
}

} // namespace ingot::runtime
