#include "passes/fusion/fusion_state.hpp"
#include "passes/rewrite/span.hpp"
#include "src/ir/symbols.hpp"
#include "src/ops/control_flow.hpp"
#include "src/ops/group.hpp"
#include "src/ops/primitives.hpp"

#include <ingot/builder.hpp>
#include <ingot/rewrite/subgraph.hpp>

#include <algorithm>

namespace ingot {
namespace {

using instruction_list = std::vector<instruction_ref>;
using instruction_set = std::unordered_set<instruction_ref>;

/// True if the value reaches anything outside the members, be it through the views that were copied with them.
bool is_used_outside(instruction_ref ins, const instruction_set& members, const instruction_set& views) {
    for (instruction_list pending = ins->outputs(); !pending.empty();) {
        instruction_ref user = pending.back();
        pending.pop_back();
        if (views.contains(user))
            pending.insert(pending.end(), user->outputs().begin(), user->outputs().end());
        else if (!members.contains(user))
            return true;
    }
    return ins->outputs().empty() && ins->get_module().get_returns() == instruction_list{ins};
}

} // namespace

subgraph extract_subgraph(const instruction_list& members, bool with_views) {
    const instruction_set chosen(members.begin(), members.end());
    instruction_list computed = span_of(members);
    std::erase_if(computed, [&](instruction_ref ins) { return !chosen.contains(ins) || ins->is_literal(); });

    subgraph part;
    instruction_list order;
    instruction_set views;
    instruction_set seen = chosen;
    for (instruction_ref ins : computed) {
        for (instruction_ref input : ins->inputs()) {
            instruction_list way;
            for (; with_views && fusion::is_simple_view(input) && seen.insert(input).second; input = input->input(0))
                way.push_back(input);
            if (!is_scalar_literal(input) && seen.insert(input).second)
                part.inputs.push_back(input);
            order.insert(order.end(), way.rbegin(), way.rend());
            views.insert(way.begin(), way.end());
        }
        order.push_back(ins);
    }
    std::ranges::copy_if(computed, std::back_inserter(part.results),
                         [&](instruction_ref ins) { return is_used_outside(ins, chosen, views); });
    copy_subgraph(part.body, order, part.inputs, part.results);
    return part;
}

void copy_subgraph(module& body, const instruction_list& members, const instruction_list& inputs,
                   const instruction_list& results) {
    for (const instruction_list* boundary : {&inputs, &results})
        for (instruction_ref ins : *boundary)
            if (ins->type() == tuple_type)
                fail(ins->describe(), " has several results, so a subgraph takes it with all of them, or not at all");
    instruction_map inner;
    for (instruction_ref input : inputs)
        inner[input] = body.add_parameter(to_text('x', body.get_parameters().size()), input->get_shape());
    // Literals are added where they are used, so that equal subgraphs have equal bodies wherever those stand.
    const auto inside = [&](instruction_list values) {
        for (instruction_ref& value : values) {
            if (!inner.contains(value) && !value->is_literal())
                fail("a subgraph uses ", value->describe(), ", which is neither an input nor an earlier member");
            if (!inner.contains(value))
                inner[value] = body.add_literal(value->get_literal());
            value = inner.at(value);
        }
        return values;
    };
    for (instruction_ref ins : members) {
        if (ins->is_literal())
            continue;
        std::vector<module_ref> modules;
        for (module_ref each : ins->module_inputs())
            modules.push_back(body.create_module(each->name(), *each));
        inner[ins] = builder{body, ins->origin()}.add(ins->get_operator(), inside(ins->inputs()), modules);
    }
    body.add_return(inside(results));
}

void inline_body(module& m, instruction_ref ins, std::size_t branch) {
    if (!m.has_instruction(ins))
        fail("the instruction to inline is not in the module '", m.name(), "'");
    if (!ins->is<op::group>() && !ins->is<op::fused>() && !ins->is<op::branch>())
        fail("only a group, a fused kernel or an if can be inlined, not ", ins->describe());
    if (branch >= ins->module_inputs().size())
        fail(ins->describe(), " has no submodule number ", branch);
    if (!symbols_defined_by(ins).empty())
        fail(ins->describe(), " cannot be inlined, since it defines the sizes ", symbols_defined_by(ins));
    if (!std::ranges::all_of(ins->outputs(), &instruction::is<op::get_tuple_elem>))
        fail("the results of ", ins->describe(), " must be taken with get_tuple_elem");
    const instruction_list results = m.insert_instructions(ins, ins->module_inputs()[branch]);
    for (instruction_ref user : instruction_list(ins->outputs()))
        m.replace_instruction(user, results.at(static_cast<std::size_t>(user->as<op::get_tuple_elem>().index)));
}

} // namespace ingot
