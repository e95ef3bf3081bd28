#include "targets/codegen/host/describe_kernel.hpp"

#include "passes/analysis/graph_facts.hpp"
#include "passes/fusion/ordering_cores.hpp"
#include "src/ops/attention/fused_attention.hpp"
#include "src/ops/primitives.hpp"

#include <ingot/analysis/cost.hpp>

#include <algorithm>
#include <array>
#include <map>

namespace ingot::codegen {
namespace {

void add_once(std::vector<std::string>& list, std::string_view item) {
    if (!item.empty() && std::ranges::find(list, item) == list.end())
        list.emplace_back(item);
}

bool is_core(instruction_ref ins) { return is_product(ins) || ins->is<op::attention>() || ordering_family(ins); }

/// Moves to the front the node with the core, else the one with most reductions, else with most arithmetic.
void lead_with_main_node(std::vector<std::string>& nodes, const module& body) {
    std::map<std::string, std::array<int, 3>> work;
    for (instruction_ref ins : body.instructions()) {
        std::array<int, 3>& counts = work[ins->origin()];
        counts[0] += is_core(ins) ? 1 : 0;
        counts[1] += ins->is<op::reduce>() ? 1 : 0;
        counts[2] += ins->is<op::pointwise>() ? 1 : 0;
    }
    const auto main = std::ranges::max_element(nodes, {}, [&](const std::string& node) { return work.at(node); });
    if (main != nodes.end())
        std::rotate(nodes.begin(), main, main + 1);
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
        if (is_core(ins) || ins->is<op::reduce>())
            computing.emplace(computing.begin(), ins->name());
        else if (ins->is<op::pointwise>())
            computing.emplace_back(ins->name());
    }
    lead_with_main_node(info.nodes, body);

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
