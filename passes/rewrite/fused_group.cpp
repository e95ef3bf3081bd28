#include "passes/rewrite/span.hpp"
#include "src/ir/symbols.hpp"
#include "src/ops/group.hpp"
#include "src/ops/primitives.hpp"

#include <ingot/rewrite/fused_group.hpp>
#include <ingot/rewrite/subgraph.hpp>

#include <algorithm>

namespace ingot {
namespace {

using instruction_list = std::vector<instruction_ref>;
using instruction_set = std::unordered_set<instruction_ref>;

[[noreturn]] void refuse_cycle(instruction_ref between) {
    fail("the group would need its own result, since ", between->describe(), " lies between its members");
}

/// The members, and what depends on them within their span. All that must follow the group.
instruction_list followers_in(const instruction_list& span, const instruction_set& members, const subgraph& part) {
    instruction_list followers;
    instruction_set dependent;
    std::unordered_map<expr, instruction_ref> late_sizes;
    for (instruction_ref ins : span) {
        const bool is_member = members.contains(ins) && !ins->is_literal();
        instruction_ref definer;
        if (!late_sizes.empty())
            for_each_symbol(
                ins, [&](const expr& size) { definer = late_sizes.contains(size) ? late_sizes.at(size) : definer; });
        if (is_member && definer != nullptr)
            refuse_cycle(definer);
        if (!is_member && definer == nullptr &&
            std::ranges::none_of(ins->inputs(), [&](instruction_ref input) { return dependent.contains(input); }))
            continue;
        dependent.insert(ins);
        followers.push_back(ins);
        for (const expr& size : symbols_defined_by(ins))
            late_sizes.emplace(size, ins);
    }
    for (instruction_ref input : part.inputs)
        if (dependent.contains(input))
            refuse_cycle(input);
    return followers;
}

} // namespace

instruction_ref fuse_group(module& m, const instruction_list& members) {
    const instruction_list span = span_of(members);
    if (!m.has_instruction(span.front()))
        fail("the members of the group are not in the module '", m.name(), "'");
    m.ensure_return();
    subgraph part = extract_subgraph(members, true);
    const instruction_list followers = followers_in(span, {members.begin(), members.end()}, part);

    instruction_ref place = std::next(span.back());
    module_ref body = m.create_module("group", std::move(part.body));
    instruction_ref group = m.insert_instruction(place, op::group{}, part.inputs, {body});
    group->set_origin(span.back()->origin());
    for (std::size_t i = 0; i < part.results.size(); ++i) {
        instruction_ref result = m.insert_instruction(place, op::get_tuple_elem{static_cast<std::int64_t>(i)}, group);
        result->set_origin(part.results[i]->origin());
        m.replace_instruction(part.results[i], result);
    }
    for (instruction_ref ins : followers)
        m.move_instruction(ins, place);
    return group;
}

} // namespace ingot
