#include "passes/fusion/ordering_cores.hpp"

#include "src/ops/ordering/ordering.hpp"

namespace ingot {

std::optional<kernel_family> ordering_family(instruction_ref ins) {
    if (ins->is<op::scan>())
        return kernel_family::scan;
    if (sorts_in_place(ins) || ins->is<op::merge_runs>())
        return kernel_family::sort;
    if (ins->is<op::search_sorted>() || ins->is<op::reduce_segments>())
        return kernel_family::scatter;
    return std::nullopt;
}

bool sorts_in_place(instruction_ref ins) { return ins->is<op::topk_indices>() || ins->is<op::sort_runs>(); }

} // namespace ingot
