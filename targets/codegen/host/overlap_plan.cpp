#include "targets/codegen/host/overlap_plan.hpp"

#include "src/ops/primitives.hpp"

#include <algorithm>

namespace ingot::codegen {
namespace {

/// A kernel with nothing to do is not launched.
bool always_runs(instruction_ref kernel) {
    const auto has_elements = [](instruction_ref ins) {
        return ins->is_return() || proved(less(0, ins->get_shape().element_count()));
    };
    return std::ranges::all_of(kernel->module_inputs().at(0)->instructions(), has_elements);
}

} // namespace

overlap_plan::overlap_plan(const module& m, std::unordered_set<instruction_ref> steady) : steady_(std::move(steady)) {
    if (steady_.empty())
        return;
    std::vector<instruction_ref> kernels = m.instructions();
    std::erase_if(kernels, [](instruction_ref ins) { return !ins->is<op::fused>(); });
    const auto first = std::ranges::find_if(kernels, always_runs);
    const auto multiplies_input = [&](instruction_ref kernel) {
        return kernel->as<op::fused>().family == "contract" &&
               std::ranges::any_of(kernel->inputs(), [&](instruction_ref input) { return steady_.contains(input); });
    };
    if (first == kernels.end() || std::none_of(first + 1, kernels.end(), multiplies_input))
        return;
    gate_ = *first;
    behind_gate_.insert(first + 1, kernels.end());
}

} // namespace ingot::codegen
