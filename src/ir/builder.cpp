#include <ingot/builder.hpp>
#include <ingot/generate.hpp>

#include <algorithm>

namespace ingot {

instruction_ref builder::add(const operation& op, std::vector<instruction_ref> inputs,
                             std::vector<module_ref> modules) {
    instruction_ref added = before_ != nullptr
                                ? module_->insert_instruction(before_, op, std::move(inputs), std::move(modules))
                                : module_->add_instruction(op, std::move(inputs), std::move(modules));
    added->set_origin(origin_);
    return added;
}

instruction_ref builder::constant(literal values) { return module_->add_literal(std::move(values)); }

instruction_ref builder::scalar(element_type type, double x) {
    return constant(literal{fill_argument(shape{type}, x)});
}

instruction_ref builder::scalar_like(instruction_ref like, double x) {
    return broadcast(scalar(like->type(), x), like->dims());
}

instruction_ref builder::elementwise(std::string_view name, std::vector<instruction_ref> inputs) {
    std::vector<expr> dims;
    for (instruction_ref input : inputs)
        dims = broadcast_dims(dims, input->dims());
    for (instruction_ref& input : inputs)
        input = broadcast(input, dims);
    return add(make_op(name), std::move(inputs));
}

instruction_ref builder::broadcast(instruction_ref x, const std::vector<expr>& dims) {
    return x->dims() == dims ? x : add(make_op("multibroadcast", {{"out_lens", dims}}), x);
}

instruction_ref builder::reshape(instruction_ref x, const std::vector<expr>& dims) {
    if (x->dims() == dims)
        return x;
    const bool has_zero = std::ranges::find(dims, expr{0}) != dims.end();
    return add(make_op("reshape", {{"dims", dims}, {"allowzero", has_zero}}), x);
}

instruction_ref builder::transpose(instruction_ref x, const std::vector<std::int64_t>& permutation) {
    if (permutation == identity_permutation(x->dims().size()))
        return x;
    return add(make_op("transpose", {{"permutation", permutation}}), x);
}

instruction_ref builder::slice(instruction_ref x, std::int64_t axis, const expr& start, const expr& end) {
    if (start == 0 && end == x->dims()[normalize_axis(axis, x->dims().size())])
        return x;
    return add(make_op("slice", {{"axes", axis}, {"starts", start}, {"ends", end}}), x);
}

instruction_ref builder::convert(instruction_ref x, element_type type) {
    return x->type() == type ? x : add(make_op("convert", {{"target_type", type}}), x);
}

} // namespace ingot
