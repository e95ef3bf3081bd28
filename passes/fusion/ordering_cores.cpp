#include "passes/fusion/ordering_cores.hpp"

#include "src/ops/ordering/scatter_along.hpp"
#include "src/ops/selection/choices.hpp"

namespace ingot {

std::optional<kernel_family> ordering_family(instruction_ref ins) {
    if (ins->is<op::scan>() || ins->is<op::true_positions>())
        return kernel_family::scan;
    if (ins->is<op::search_sorted>() || ins->is<op::reduce_segments>() || ins->is<op::scatter_along>())
        return kernel_family::scatter;
    if (works_in_result(ins) || ins->is<op::merge_runs>())
        return kernel_family::sort;
    return std::nullopt;
}

bool works_in_result(instruction_ref ins) {
    return ins->is<op::topk_indices>() || ins->is<op::sort_runs>() || ins->is<op::scatter_along>() ||
           ins->is<op::true_positions>() || ins->is<op::suppress_boxes>();
}

} // namespace ingot
