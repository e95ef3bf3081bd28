#include "passes/memory/storage.hpp"

#include "src/ops/attention/caches.hpp"
#include "src/ops/ordering/updates.hpp"
#include "src/ops/primitives.hpp"

#include <algorithm>
#include <ranges>

namespace ingot {

expr storage::offset_of(tensor_index index) const {
    for (std::size_t i = 0; i < index.size(); ++i)
        index[i] = index[i] + origin.at(i);
    return linearize(permute(index, layout), permute(dims, layout));
}

storage storage::transform(const std::function<expr(const expr&)>& replacement) const {
    storage changed = *this;
    for (std::vector<expr>* list : {&changed.dims, &changed.origin})
        for (expr& each : *list)
            each = each.transform(replacement);
    return changed;
}

buffer_map::buffer_map(const module& m) {
    const std::vector<instruction_ref> all = m.instructions();
    for (instruction_ref ins : std::views::reverse(all)) {
        if (ins->is<op::scatter_in_place>())
            parts_.emplace(ins->input(0), part_of(ins));
        if (ins->is<op::update_rows>()) {
            part place = part_of(ins);
            parts_.insert({{ins->input(0), place}, {ins->input(1), place}});
            if (const auto capacity = op::capacity_of(ins)) {
                place.origin[capacity->first] = ins->input(0)->dims()[capacity->first];
                parts_.emplace(ins->input(3), place);
            }
        }
        const auto* appended = ins->get_operator().get_if<op::append_rows>();
        if (!ins->is<op::concat>() && appended == nullptr)
            continue;
        const std::size_t axis =
            normalize_axis(appended != nullptr ? appended->axis : ins->as<op::concat>().axis, ins->dims().size());
        part next = part_of(ins);
        for (instruction_ref input : ins->inputs()) {
            parts_.emplace(input, next);
            next.origin[axis] = next.origin[axis] + input->dims()[axis];
        }
    }
}

buffer_map::part buffer_map::part_of(instruction_ref value) const {
    const auto found = parts_.find(value);
    return found == parts_.end() ? part{value, tensor_index(value->dims().size())} : found->second;
}

instruction_ref buffer_map::owner_of(instruction_ref value) const { return part_of(value).owner; }

storage buffer_map::storage_of(instruction_ref value) const {
    part place = part_of(value);
    std::vector<expr> dims = place.owner->dims();
    if (const auto capacity = op::capacity_of(place.owner))
        dims[capacity->first] = capacity->second;
    return {std::move(dims), layout_of(value), std::move(place.origin)};
}

bool is_own_kernel(instruction_ref ins) {
    return ins->get_operator().can_generate() || ins->get_operator().has_external_kernel();
}

bool is_kernel(instruction_ref ins) { return ins->is<op::fused>() || is_own_kernel(ins); }

instruction_ref kernel_of(instruction_ref result) {
    return result->is<op::get_tuple_elem>() ? result->input(0) : result;
}

bool is_kernel_result(instruction_ref value) { return is_kernel(kernel_of(value)) && value->type() != tuple_type; }

std::vector<instruction_ref> results_of(instruction_ref kernel) {
    if (kernel->type() != tuple_type)
        return {kernel};
    std::vector<instruction_ref> results = kernel->outputs();
    std::ranges::sort(results, {}, [](instruction_ref result) { return result->as<op::get_tuple_elem>().index; });
    return results;
}

bool is_returned(instruction_ref value) { return std::ranges::any_of(value->outputs(), &instruction::is_return); }

layout_map required_layouts(const module& m) {
    layout_map layouts;
    for (instruction_ref ins : m.instructions()) {
        if (ins->is_return() || is_own_kernel(ins))
            for (instruction_ref input : ins->inputs())
                layouts.emplace(input, identity_permutation(input->dims().size()));
        if (ins->is<op::scatter_in_place>())
            layouts.emplace(ins, identity_permutation(ins->dims().size()));
    }
    return layouts;
}

} // namespace ingot
