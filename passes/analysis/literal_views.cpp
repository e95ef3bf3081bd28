#include "passes/analysis/literal_views.hpp"

#include "src/ops/primitives.hpp"

#include <algorithm>

namespace ingot {

instruction_ref without_batch_broadcast(instruction_ref operand) {
    if (!operand->is<op::multibroadcast>())
        return operand;
    const std::vector<expr>& dims = operand->input(0)->dims();
    const bool keeps_matrix = dims.size() >= 2 && std::equal(dims.end() - 2, dims.end(), operand->dims().end() - 2);
    return keeps_matrix ? operand->input(0) : operand;
}

std::vector<instruction_ref> views_of_literal(instruction_ref ins) {
    std::vector<instruction_ref> chain{ins};
    for (; !ins->is_literal(); ins = ins->input(0)) {
        const auto* slice = ins->get_operator().get_if<op::slice>();
        const bool is_fixed_slice = slice != nullptr && std::ranges::all_of(slice->starts, &expr::is_constant) &&
                                    std::ranges::all_of(slice->ends, &expr::is_constant);
        const auto* pad = ins->get_operator().get_if<op::pad>();
        const bool is_fixed_pad = pad != nullptr && std::ranges::all_of(pad->pads, &expr::is_constant);
        if (ins->get_shape().dynamic() ||
            !(is_fixed_slice || is_fixed_pad || ins->is<op::reshape>() || ins->is<op::transpose>()))
            return {};
        chain.push_back(ins->input(0));
    }
    std::ranges::reverse(chain);
    return chain;
}

argument evaluate_views(const std::vector<instruction_ref>& chain) {
    argument values = chain.front()->get_literal().get_argument();
    for (instruction_ref view : std::span{chain}.subspan(1))
        values = view->get_operator().evaluate(view->get_shape(), {values});
    return values.contiguous();
}

} // namespace ingot
