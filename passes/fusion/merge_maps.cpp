// A small map kernel moves up into the latest launch of small maps, if all that it reads is ready before that launch.
// Every kernel still comes after what it reads, so no cycle can form.
#include "passes/analysis/kernel_domain.hpp"
#include "passes/memory/storage.hpp"
#include "passes/passes.hpp"
#include "src/ops/primitives.hpp"

#include <algorithm>

namespace ingot::passes {
namespace {

/// A kernel of more elements takes longer than its launch.
constexpr std::int64_t most_elements = std::int64_t{1} << 18;
// These keep a launch's code and its list of parameters small.
constexpr std::size_t most_members = 8;
constexpr std::size_t most_tensors = 64;

struct launch {
    std::vector<instruction_ref> members;
    std::size_t position = 0;
    std::size_t tensors = 0;
};

bool may_transpose(instruction_ref kernel) {
    const auto is_row_major = [](instruction_ref value) { return std::ranges::is_sorted(layout_of(value)); };
    return std::ranges::any_of(kernel->module_inputs().at(0)->instructions(), &instruction::is<op::transpose>) ||
           !std::ranges::all_of(kernel->inputs(), is_row_major);
}

bool is_small_map(instruction_ref ins) {
    if (!ins->is<op::fused>() || ins->as<op::fused>().family != "map" ||
        !kernel_domain{*ins->module_inputs().at(0)}.cores().empty())
        return false;
    const expr count = ins->get_shape().sub_shapes().at(0).element_count();
    // The copies of a key and a value cache are outputs, so they hold no scratch memory by moving up.
    const bool copies_cache = std::ranges::any_of(ins->module_inputs().at(0)->get_returns(), selects_one_position);
    // A merged kernel has no tiles, which a transpose needs if its sizes turn out large.
    return count.range().high <= most_elements ||
           ((typical_value(count) <= most_elements || copies_cache) && !may_transpose(ins));
}

std::vector<launch> find_launches(const module& m) {
    std::vector<launch> launches;
    std::unordered_map<instruction_ref, std::size_t> ready_at;
    for (instruction_ref ins : m.instructions()) {
        std::size_t inputs_ready = 0;
        for (instruction_ref input : ins->inputs())
            inputs_ready = std::max(inputs_ready, ready_at.at(input));
        std::size_t position = ins->is<op::get_tuple_elem>() ? inputs_ready : ready_at.size() + 1;
        if (is_small_map(ins)) {
            const std::size_t tensors = ins->inputs().size() + ins->outputs().size();
            if (launches.empty() || launches.back().position <= inputs_ready ||
                launches.back().members.size() == most_members || launches.back().tensors + tensors > most_tensors)
                launches.push_back({.position = position});
            launches.back().members.push_back(ins);
            launches.back().tensors += tensors;
            position = launches.back().position;
        }
        ready_at.emplace(ins, position);
    }
    return launches;
}

void merge(module& m, const std::vector<instruction_ref>& members) {
    module_ref body = m.create_module(members.front()->module_inputs().at(0)->name() + "_merged");
    op::fused merged;
    std::vector<instruction_ref> inputs;
    std::vector<instruction_ref> computed;
    std::vector<instruction_ref> replaced;
    for (instruction_ref member : members) {
        std::vector<instruction_ref> parameters;
        for (instruction_ref input : member->inputs()) {
            const auto number = static_cast<std::size_t>(std::ranges::find(inputs, input) - inputs.begin());
            if (number == inputs.size()) {
                inputs.push_back(input);
                body->add_parameter(to_text('x', number), input->get_shape());
            }
            parameters.push_back(body->get_parameters()[number]);
        }
        const std::vector<instruction_ref> copies =
            body->insert_inline(body->end(), *member->module_inputs().at(0), parameters);
        for (instruction_ref result : results_of(member)) {
            computed.push_back(copies.at(static_cast<std::size_t>(result->as<op::get_tuple_elem>().index)));
            merged.layouts.push_back(layout_of(result));
            replaced.push_back(result);
        }
    }
    body->add_return(computed);
    instruction_ref kernel = m.insert_instruction(members.front(), merged, inputs, {body});
    for (std::size_t i = 0; i < replaced.size(); ++i)
        m.replace_instruction(
            replaced[i],
            m.insert_instruction(members.front(), op::get_tuple_elem{static_cast<std::int64_t>(i)}, kernel));
}

} // namespace

void merge_maps::apply(module& m) {
    m.ensure_return();
    for (const launch& each : find_launches(m))
        if (each.members.size() > 1)
            merge(m, each.members);
    m.remove_dead_code();
}

} // namespace ingot::passes
