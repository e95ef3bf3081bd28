#include "passes/fusion/groups.hpp"

#include "passes/memory/storage.hpp"
#include "passes/quantize/quantization.hpp"
#include "src/ops/group.hpp"
#include "src/ops/primitives.hpp"

#include <ingot/rewrite/subgraph.hpp>

#include <algorithm>

namespace ingot::passes {
namespace {

std::vector<std::string> ops_in(const module& body) {
    std::vector<std::string> names;
    for (instruction_ref ins : body.instructions())
        if (!ins->name().starts_with('@') && !ins->get_operator().is_view())
            names.push_back(ins->name());
    return names;
}

std::string kernel_text(instruction_ref kernel) {
    if (!kernel->is<op::fused>())
        return "the own kernel of " + kernel->name();
    return to_text("a ", kernel->as<op::fused>().family, " kernel of ", ops_in(*kernel->module_inputs().at(0)));
}

/// The body with only the results that are used, as a fused module.
module fused_body(instruction_ref group, const fuse& target) {
    module body = *group->module_inputs().at(0);
    const std::vector<instruction_ref> returns = body.get_returns();
    std::vector<instruction_ref> used;
    for (instruction_ref result : results_of(group))
        used.push_back(returns.at(static_cast<std::size_t>(result->as<op::get_tuple_elem>().index)));
    body.replace_return(used);

    std::vector<pass> steps{open_groups{}, decompose{}};
    std::ranges::copy(simplification(), std::back_inserter(steps));
    steps.emplace_back(expand_block_scales{});
    std::ranges::copy(target.group_passes, std::back_inserter(steps));
    steps.emplace_back(fuse{.takes_groups = target.takes_groups, .takes_dual = target.takes_dual, .is_group = true});
    run_passes(body, steps);

    std::vector<std::string> kernels;
    for (instruction_ref ins : body.instructions())
        if (is_kernel(ins))
            kernels.push_back(kernel_text(ins));
    if (kernels.size() > 1)
        fail("it needs ", kernels.size(), ": ", kernels);
    return body;
}

module checked_body(instruction_ref group, const fuse& target) {
    try {
        return fused_body(group, target);
    } catch (const error& e) {
        fail(group->describe(), " of ", ops_in(*group->module_inputs().at(0)), " cannot be one kernel: ", e.what());
    }
}

} // namespace

void open_groups::apply(module& m) {
    m.ensure_return();
    for (instruction_ref ins : m.instructions()) {
        if (!ins->is<op::group>())
            continue;
        apply(*ins->module_inputs().at(0));
        inline_body(m, ins);
    }
    m.remove_dead_code();
}

void lower_groups(module& m, const fuse& target) {
    bool found = false;
    for (instruction_ref ins : m.instructions()) {
        if (!ins->is<op::group>())
            continue;
        found = true;
        const std::vector<instruction_ref> users = results_of(ins);
        const std::vector<instruction_ref> results = m.insert_inline(ins, checked_body(ins, target), ins->inputs());
        for (std::size_t i = 0; i < users.size(); ++i)
            m.replace_instruction(users[i], results[i]);
    }
    if (found)
        m.remove_dead_code();
}

} // namespace ingot::passes
