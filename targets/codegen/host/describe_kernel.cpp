#include "targets/codegen/host/describe_kernel.hpp"

#include "passes/analysis/graph_facts.hpp"
#include "passes/fusion/ordering_cores.hpp"
#include "passes/memory/storage.hpp"
#include "src/ops/attention/fused_attention.hpp"
#include "src/ops/primitives.hpp"

#include <algorithm>

namespace ingot::codegen {
namespace {

void add_once(std::vector<std::string>& list, std::string_view item) {
    if (!item.empty() && std::ranges::find(list, item) == list.end())
        list.emplace_back(item);
}

/// A slice or a gather reads no more of an input than it gives.
expr elements_read(instruction_ref parameter) {
    expr taken = 0;
    for (instruction_ref user : parameter->outputs())
        taken = taken + (user->get_operator().is_view() ? user : parameter)->get_shape().element_count();
    return min(taken, parameter->get_shape().element_count());
}

expr flops_of(instruction_ref ins) {
    if (ins->is<op::attention>() && ins->as<op::attention>().result == "values")
        return 2 * ins->input(0)->get_shape().element_count() * ins->dims().back();
    if (is_product(ins) || ins->is<op::attention_scores>())
        return 2 * ins->get_shape().element_count() * ins->input(0)->dims().back();
    if ((ins->is<op::reduce>() || ins->is<op::pointwise>()) && is_float(ins->type()))
        return ins->input(0)->get_shape().element_count();
    return 0;
}

} // namespace

kernel_info describe_kernel(instruction_ref kernel) {
    const module& body = *kernel->module_inputs().at(0);
    kernel_info info{.family = kernel->as<op::fused>().family};
    std::vector<std::string> computing;
    for (instruction_ref ins : body.instructions()) {
        if (ins->is_parameter())
            info.bytes = info.bytes + elements_read(ins) * size_of(ins->type());
        if (ins->is_parameter() || ins->is_literal() || ins->is_return())
            continue;
        info.ops.emplace_back(ins->name());
        add_once(info.nodes, ins->origin());
        info.flops = info.flops + flops_of(ins);
        if (is_product(ins) || ins->is<op::reduce>() || ins->is<op::attention>() || ordering_family(ins))
            computing.emplace(computing.begin(), ins->name());
        else if (ins->is<op::pointwise>())
            computing.emplace_back(ins->name());
    }
    for (instruction_ref output : body.get_returns())
        info.bytes = info.bytes + output->get_shape().element_count() * size_of(output->type());

    constexpr std::size_t most_in_name = 3;
    std::vector<std::string> parts;
    for (const std::string& name : computing)
        if (parts.size() < most_in_name)
            add_once(parts, name);
    info.name = parts.empty() ? "copy" : parts.front();
    for (std::size_t i = 1; i < parts.size(); ++i)
        info.name += "_" + parts[i];
    return info;
}

kernel_info describe_own_kernel(instruction_ref kernel) {
    kernel_info info{.ops = {std::string(kernel->name())}};
    add_once(info.nodes, kernel->origin());
    for (const std::vector<instruction_ref>& tensors : {kernel->inputs(), results_of(kernel)})
        for (instruction_ref each : tensors)
            info.bytes = info.bytes + each->get_shape().element_count() * size_of(each->type());
    return info;
}

} // namespace ingot::codegen
