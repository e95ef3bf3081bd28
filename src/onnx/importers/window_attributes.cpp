#include "src/onnx/importers/window_attributes.hpp"

#include "src/ops/shape_rules.hpp"
#include "src/ops/window.hpp"

namespace ingot::onnx {
namespace {

integer_list steps(node& n, std::string_view name, std::size_t rank) {
    integer_list values = n.find<integer_list>(name).value_or(integer_list(rank, 1));
    op::expect_positive(name, values, rank);
    return values;
}

} // namespace

window_attributes::window_attributes(node& n, const std::vector<expr>& lengths, bool is_pool)
    : stride(steps(n, "strides", lengths.size())), dilation(steps(n, "dilations", lengths.size())) {
    const std::size_t rank = lengths.size();
    const std::string rule = n.find<std::string>("auto_pad").value_or("");
    const integer_list listed = n.find<integer_list>("pads").value_or(integer_list(2 * rank, 0));
    if (listed.size() != 2 * rank)
        fail("'pads' is ", listed, " but must have ", 2 * rank, " values");
    if (rule.empty() || rule == "NOTSET") {
        padding.assign(listed.begin(), listed.end());
        return;
    }
    if (!is_pool && listed != integer_list(2 * rank, 0))
        fail("'pads' and 'auto_pad' cannot both be given");
    padding.assign(2 * rank, 0);
    if (rule == "SAME_UPPER" || rule == "SAME_LOWER")
        padding = op::sliding_window{lengths, {}, stride, dilation}.same_padding(
            op::sublist(n.input_of_rank(0, rank + 2)->dims(), 2), rule == "SAME_UPPER");
    else if (rule != "VALID")
        fail("'auto_pad' is '", rule, "' but must be NOTSET, VALID, SAME_UPPER or SAME_LOWER");
}

window_attributes window_attributes::of_pool(node& n) {
    const auto lengths = n.required<integer_list>("kernel_shape");
    return {n, {lengths.begin(), lengths.end()}, true};
}

expr window_attributes::places(std::size_t k, const expr& length, const expr& extent) const {
    const expr room = extent + padding[k] + padding[stride.size() + k] - (length - 1) * dilation[k] - 1;
    return max(room / stride[k] + 1, 0);
}

std::vector<expr> spatial_dims(instruction_ref x) {
    if (x->dims().size() < 3)
        fail(x->get_shape(), " must have at least 3 dimensions");
    return op::sublist(x->dims(), 2);
}

instruction_ref with_kernel_shape(node& n, instruction_ref weights) {
    const std::vector<expr> lengths = spatial_dims(weights);
    const std::optional<integer_list> stated = n.find<integer_list>("kernel_shape");
    if (!stated)
        return weights;
    expr agrees = stated->size() == lengths.size() ? 1 : 0;
    for (std::size_t k = 0; k < lengths.size() && !refuted(agrees); ++k)
        agrees = both(agrees, equal(lengths[k], (*stated)[k]));
    const std::string message = to_text("'kernel_shape' is ", *stated, " but the weights are ", weights->get_shape());
    if (refuted(agrees))
        fail(message);
    return n.reshape(n.checked(weights, agrees, message), op::join(op::sublist(weights->dims(), 0, 2), *stated));
}

} // namespace ingot::onnx
