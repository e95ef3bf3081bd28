#include "passes/fusion/complete_kernels.hpp"

#include "passes/memory/storage.hpp"
#include "passes/passes.hpp"
#include "src/ops/attention/caches.hpp"
#include "src/ops/ordering/updates.hpp"
#include "src/ops/primitives.hpp"

#include <algorithm>
#include <ranges>
#include <unordered_set>

namespace ingot::passes {
namespace {

bool joins_parts(instruction_ref ins) { return ins->is<op::concat>() || op::is_cache_in_place(ins); }

bool lies_in_one_place(instruction_ref part) {
    return std::ranges::count_if(part->outputs(), joins_parts) == 1 && !is_returned(part);
}

bool is_own_result(instruction_ref value) { return is_kernel_result(value) && is_own_kernel(kernel_of(value)); }

bool needs_kernel(instruction_ref ins) {
    const auto can_be_part = [](instruction_ref part) {
        return (is_kernel_result(part) || part->is<op::concat>()) && lies_in_one_place(part);
    };
    if (ins->is<op::concat>())
        return !std::ranges::all_of(ins->inputs(), can_be_part);
    return !ins->is_parameter() && !ins->is_literal() && !ins->is_return() && !is_kernel(ins) &&
           !is_kernel_result(ins) && !op::is_cache_in_place(ins);
}

/// The op that computes a value, be that inside a kernel.
instruction_ref source_op(instruction_ref value) {
    if (!is_kernel_result(value) || is_own_result(value))
        return value;
    const auto number = static_cast<std::size_t>(value->as<op::get_tuple_elem>().index);
    return kernel_of(value)->module_inputs().at(0)->get_returns().at(number);
}

/// A cache that is updated in place has no kernel, so others must store its new rows there.
void check_cache(instruction_ref cache) {
    const bool is_update = cache->is<op::update_rows>();
    const auto is_stored_there = [](instruction_ref rows) {
        return !rows->is_parameter() && !rows->is_literal() && lies_in_one_place(rows);
    };
    const std::span<const instruction_ref> inputs = cache->inputs();
    const bool is_ready = is_update ? source_op(inputs[1])->is<op::stored_rows>() && inputs[1]->outputs().size() == 1
                                    : std::ranges::all_of(inputs.subspan(1), is_stored_there);
    if (!is_ready)
        fail(cache->describe(),
             " writes into a tied input, which needs the pass store_in_tied_caches last before fuse");
}

instruction_ref insert_copy(module& m, instruction_ref before, instruction_ref value) {
    module_ref body = m.create_module("copy" + std::to_string(m.size()));
    body->add_return({body->add_instruction(op::stored_rows{}, body->add_parameter("x0", value->get_shape()))});
    return m.insert_instruction(before, op::get_tuple_elem{0},
                                m.insert_instruction(before, op::fused{}, {value}, {body}));
}

void copy_parts_of_own_kernels(module& m) {
    const auto is_shared = [](instruction_ref part) {
        return !part->is_parameter() && (is_own_result(part) || std::ranges::any_of(part->outputs(), is_own_kernel));
    };
    for (instruction_ref ins : m.instructions()) {
        if (!joins_parts(ins) || ins->is<op::update_rows>() || std::ranges::none_of(ins->inputs(), is_shared))
            continue;
        std::vector<instruction_ref> parts = ins->inputs();
        for (instruction_ref& part : parts)
            part = is_shared(part) ? insert_copy(m, ins, part) : part;
        m.replace_instruction(ins, ins->get_operator(), parts);
    }
}

/// A cache that grows has gaps in its buffer, and own kernels take row-major tensors.
void copy_caches_for_own_kernels(module& m) {
    const buffer_map buffers{m};
    for (instruction_ref ins : m.instructions()) {
        if (!is_own_kernel(ins))
            continue;
        std::vector<instruction_ref> inputs = ins->inputs();
        for (instruction_ref& input : inputs)
            if (op::capacity_of(input) || op::capacity_of(buffers.owner_of(input)))
                input = insert_copy(m, ins, input);
        if (inputs != ins->inputs())
            m.replace_instruction(ins, ins->get_operator(), inputs, ins->module_inputs());
    }
}

/// Gives a `scatter_in_place` a copy of data that it must not overwrite. A parameter counts as lying in the output in
/// which its updates end.
void copy_live_data(module& m) {
    const std::vector<instruction_ref> all = m.instructions();
    const std::vector<instruction_ref> returns = m.get_returns();
    std::unordered_set<instruction_ref> in_outputs(returns.begin(), returns.end());
    std::unordered_set<instruction_ref> read_later;
    for (instruction_ref ins : std::views::reverse(all)) {
        if (ins->is<op::scatter_in_place>()) {
            std::vector<instruction_ref> inputs = ins->inputs();
            instruction_ref data = inputs[0];
            if (read_later.contains(data) || std::ranges::count(inputs, data) > 1 ||
                std::ranges::any_of(data->outputs(), joins_parts) ||
                !(data->is_parameter() ? in_outputs.contains(ins) : is_kernel_result(data))) {
                inputs[0] = insert_copy(m, ins, data);
                m.replace_instruction(ins, ins->get_operator(), inputs);
                read_later.insert(data);
            } else if (in_outputs.contains(ins)) {
                in_outputs.insert(data);
            }
        }
        read_later.insert(ins->inputs().begin(), ins->inputs().end());
    }
}

void add_unused_results(module& m) {
    const std::vector<instruction_ref> all = m.instructions();
    for (std::size_t i = 0; i < all.size(); ++i) {
        if (!is_kernel(all[i]) || all[i]->type() != tuple_type)
            continue;
        std::vector<std::int64_t> unused = identity_permutation(all[i]->get_shape().sub_shapes().size());
        for (instruction_ref result : all[i]->outputs())
            std::erase(unused, result->as<op::get_tuple_elem>().index);
        for (const std::int64_t number : unused)
            m.insert_instruction(all.at(i + 1), op::get_tuple_elem{number}, all[i]);
    }
}

void reconcile_layouts(module& m) {
    const buffer_map buffers{m};
    layout_map layouts = required_layouts(m);
    for (instruction_ref ins : m.instructions()) {
        const auto* fused = ins->get_operator().get_if<op::fused>();
        if (fused == nullptr)
            continue;
        op::fused changed = *fused;
        changed.layouts.clear();
        bool differs = false;
        for (instruction_ref result : results_of(ins)) {
            changed.layouts.push_back(layouts.try_emplace(buffers.owner_of(result), layout_of(result)).first->second);
            differs = differs || changed.layouts.back() != layout_of(result);
        }
        if (differs)
            m.replace_instruction(ins, changed, ins->inputs(), ins->module_inputs());
    }
}

/// Two users of one result would each take it for a value of its own.
void merge_equal_results(module& m) {
    std::map<std::pair<const instruction*, std::int64_t>, instruction_ref> first;
    for (instruction_ref ins : m.instructions()) {
        if (!ins->is<op::get_tuple_elem>())
            continue;
        const auto [found, is_new] = first.try_emplace({ins->input(0), ins->as<op::get_tuple_elem>().index}, ins);
        if (!is_new) {
            m.replace_instruction(ins, found->second);
            m.remove_instruction(ins);
        }
    }
}

} // namespace

void complete_kernels(module& m) {
    m.ensure_return();
    merge_equal_results(m);
    for (instruction_ref ins : m.instructions())
        if (op::is_cache_in_place(ins))
            check_cache(ins);
    if (std::ranges::any_of(m.instructions(), needs_kernel))
        fuse{.joins_ops = false}.apply(m);
    copy_parts_of_own_kernels(m);
    copy_caches_for_own_kernels(m);
    copy_live_data(m);
    add_unused_results(m);
    reconcile_layouts(m);
}

} // namespace ingot::passes
