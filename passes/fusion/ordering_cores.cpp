#include "passes/fusion/ordering_cores.hpp"

#include "src/ops/ordering/digits.hpp"
#include "src/ops/ordering/scatter_along.hpp"
#include "src/ops/selection/choices.hpp"
#include "src/ops/signals/dft.hpp"

namespace ingot {

std::optional<kernel_family> ordering_family(instruction_ref ins) {
    if (ins->is<op::scan>() || ins->is<op::true_positions>() || ins->is<op::fft>())
        return kernel_family::scan;
    if (ins->is<op::search_sorted>() || ins->is<op::reduce_segments>() || ins->is<op::scatter_along>() ||
        ins->is<op::scatter_atomic>())
        return kernel_family::scatter;
    if (works_in_result(ins) || ins->is<op::count_digits>() || ins->is<op::sort_by_digit>())
        return kernel_family::sort;
    return std::nullopt;
}

bool works_in_result(instruction_ref ins) {
    return ins->is<op::topk_indices>() || ins->is<op::scatter_atomic>() || ins->is<op::scatter_along>() ||
           ins->is<op::true_positions>() || ins->is<op::suppress_boxes>() || ins->is<op::suppress_by_key>();
}

bool reads_once(instruction_ref ins) {
    return ordering_family(ins) == kernel_family::scan || ins->is<op::scatter_along>() ||
           ins->is<op::scatter_atomic>() || ins->is<op::count_digits>() || ins->is<op::sort_by_digit>();
}

} // namespace ingot
