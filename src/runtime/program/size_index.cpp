#include "src/runtime/program/size_index.hpp"

#include <algorithm>
#include <set>

namespace ingot::runtime {
namespace {

/// Finds the positions of one stage's arguments in `size_index::sources`.
class source_numbers {
public:
    source_numbers(size_index& index, const host_program& program) : index_(&index), program_(&program) {}

    size_index::variant of(const launch_variant& launch) {
        size_index::variant made{.binary = launch.binary, .guard = index_->table.add(launch.guard)};
        std::ranges::transform(launch.grid, made.grid.begin(), [&](const expr& it) { return of(it); });
        for (const kernel_argument& argument : launch.arguments)
            made.arguments.push_back(std::visit([this](const auto& it) { return this->of(it); }, argument));
        return made;
    }

private:
    std::uint32_t of(const expr& size) {
        const expr_table::id id = index_->table.add(size);
        return find_or_add({-1, id}, id);
    }
    std::uint32_t of(fault_word word) { return find_or_add({-2, 0}, word); }
    std::uint32_t of(const buffer_ref& buffer) {
        const bool is_in_slot = buffer.where == buffer_ref::space::scratch && !program_->guard_memory;
        return find_or_add(
            {static_cast<int>(buffer.where), is_in_slot ? program_->scratch.at(buffer.index).slot : buffer.index},
            buffer);
    }

    std::uint32_t find_or_add(std::pair<int, std::size_t> key, const size_index::source& source) {
        const auto [entry, is_new] = known_.try_emplace(key, static_cast<std::uint32_t>(index_->sources.size()));
        if (is_new)
            index_->sources.push_back(source);
        return entry->second;
    }

    size_index* index_;
    const host_program* program_;
    std::map<std::pair<int, std::size_t>, std::uint32_t> known_;
};

} // namespace

size_index::size_index(const host_program& program) {
    std::set<std::size_t> first_steps;
    for (const control_step& step : program.control)
        if (const auto* stage = std::get_if<stage_step>(&step))
            first_steps.insert(stage->first_step);
    source_numbers numbers{*this, program};
    for (const host_step& step : program.steps) {
        if (first_steps.contains(variants.size()))
            numbers = {*this, program};
        std::vector<variant>& own = variants.emplace_back();
        const auto* launch = std::get_if<launch_step>(&step);
        if (launch != nullptr)
            for (const launch_variant& each : launch->variants)
                own.push_back(numbers.of(each));
        before_step.push_back({before_step.back().launches + (launch != nullptr ? 1 : 0), sources.size()});
    }
    std::unordered_map<std::size_t, std::size_t> slots;
    for (const scratch_buffer& buffer : program.scratch) {
        scratch_bytes.push_back(table.add(buffer.bytes));
        scratch_slots.push_back(slots.try_emplace(buffer.slot, slots.size()).first->second);
    }
    slot_count = slots.size();
}

} // namespace ingot::runtime
