#include "passes/fusion/fusion_plan.hpp"
#include "passes/fusion/groups.hpp"
#include "passes/fusion/ordering_cores.hpp"
#include "passes/memory/storage.hpp"
#include "passes/passes.hpp"
#include "src/ops/attention/caches.hpp"
#include "src/ops/attention/fused_attention.hpp"
#include "src/ops/entropy.hpp"
#include "src/ops/primitives.hpp"
#include "src/ops/reductions/inline_sum.hpp"

#include <ingot/rewrite/subgraph.hpp>

#include <algorithm>

namespace ingot::passes {
namespace {

using value_map = std::unordered_map<instruction_ref, instruction_ref>;

void expect_primitive(instruction_ref ins) {
    if (is_kernel(kernel_of(ins)) || op::is_cache_in_place(ins) || ins->is<op::attention>() ||
        ins->is<op::attention_scores>())
        return;
    if (!is_elementwise(ins) && !ins->get_operator().is_view() && !is_product(ins) && !ins->is<op::reduce>() &&
        !ins->is<op::iota>() && !ins->is<op::sizes>() && !ins->is<op::entropy>() && !ins->is_literal() &&
        !ins->is_parameter() && !ins->is_return() && !ordering_family(ins) && !ins->is<op::inline_sum>())
        fail("no kernel can be generated for ", ins->describe(),
             ins->get_operator().can_decompose() || !ins->module_inputs().empty()
                 ? "; it needs the pass decompose first"
                 : "; give the op a decomposition, an index map or a kernel");
}

/// Adds an existing kernel again at the module's end, behind the kernels of its inputs.
void repeat_kernel(module& m, instruction_ref kernel, const std::vector<instruction_ref>& inputs, value_map& stored) {
    instruction_ref again = m.add_instruction(kernel->get_operator(), inputs, kernel->module_inputs());
    again->set_origin(kernel->origin());
    for (instruction_ref result : results_of(kernel))
        stored[result] = result == kernel ? again : m.add_instruction(result->get_operator(), again);
}

} // namespace

void fuse::apply(module& m) const {
    m.remove_dead_code();
    lower_groups(m, *this);
    std::ranges::for_each(m.instructions(), expect_primitive);
    const std::vector<instruction_ref> returns = m.get_returns();
    value_map stored;
    const auto in_memory = [&](instruction_ref value) { return stored.contains(value) ? stored.at(value) : value; };
    auto count = std::ranges::count_if(m.instructions(), is_kernel);
    for (const planned_kernel& plan : plan_fusion(m, *this)) {
        std::vector<instruction_ref> inputs = plan.in_place ? plan.results[0]->inputs() : plan.inputs;
        std::ranges::transform(inputs, inputs.begin(), in_memory);
        if (plan.existing != nullptr) {
            repeat_kernel(m, plan.existing, inputs, stored);
            continue;
        }
        if (plan.in_place) {
            stored[plan.results[0]] = m.add_instruction(plan.results[0]->get_operator(), inputs);
            continue;
        }
        module_ref body = m.create_module("kernel" + std::to_string(count++));
        copy_subgraph(*body, plan.body, plan.inputs, plan.results);
        instruction_ref kernel =
            m.add_instruction(op::fused{.family = std::string(name_of(plan.family))}, inputs, {body});
        for (std::size_t i = 0; i < plan.results.size(); ++i)
            stored[plan.results[i]] = m.add_instruction(op::get_tuple_elem{static_cast<std::int64_t>(i)}, kernel);
    }
    for (instruction_ref result : returns)
        m.replace_instruction(result, in_memory(result));
    m.remove_dead_code();
}

} // namespace ingot::passes
