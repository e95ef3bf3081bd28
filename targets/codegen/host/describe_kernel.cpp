#include "targets/codegen/host/describe_kernel.hpp"

#include "passes/analysis/graph_facts.hpp"
#include "passes/fusion/ordering_cores.hpp"
#include "src/ops/attention/fused_attention.hpp"
#include "src/ops/primitives.hpp"

#include <ingot/analysis/cost.hpp>

#include <algorithm>

namespace ingot::codegen {
namespace {

void add_once(std::vector<std::string>& list, std::string_view item) {
    if (!item.empty() && std::ranges::find(list, item) == list.end())
        list.emplace_back(item);
}

} // namespace

kernel_info describe_kernel(instruction_ref kernel) {
    const module& body = *kernel->module_inputs().at(0);
    const cost work = estimate_fused_cost(body);
    kernel_info info{.family = kernel->as<op::fused>().family, .bytes = work.bytes, .flops = work.flops};
    std::vector<std::string> computing;
    for (instruction_ref ins : body.instructions()) {
        if (ins->is_parameter() || ins->is_literal() || ins->is_return())
            continue;
        info.ops.emplace_back(ins->name());
        add_once(info.nodes, ins->origin());
        if (is_product(ins) || ins->is<op::reduce>() || ins->is<op::attention>() || ordering_family(ins))
            computing.emplace(computing.begin(), ins->name());
        else if (ins->is<op::pointwise>())
            computing.emplace_back(ins->name());
    }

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
    kernel_info info{.ops = {std::string(kernel->name())}, .bytes = estimate_cost(kernel).bytes};
    add_once(info.nodes, kernel->origin());
    return info;
}

} // namespace ingot::codegen
