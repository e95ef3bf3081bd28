#include "src/ops/term.hpp"

namespace ingot::op {

term term::placed_at(std::size_t axis, std::size_t rank) const {
    if (axis + dims().size() > rank)
        fail(get()->get_shape(), " does not fit at axis ", axis, " of ", rank, " dimensions");
    std::vector<expr> target = dims();
    target.resize(rank - axis, 1);
    return reshaped(target);
}

term term::gather(std::size_t axis, const term& indices) const {
    return {*builder_, builder_->add(op::gather{static_cast<std::int64_t>(axis)}, get(), indices.get())};
}

term term::call(std::string_view name, std::initializer_list<term> operands) {
    const term* typed = operands.begin();
    for (const term& each : operands)
        if (each.builder_ != nullptr)
            typed = &each;
    const element_type type = typed->type();
    builder& b = *typed->builder_;

    op::input_refs inputs;
    for (const term& each : operands) {
        if (const auto* number = std::get_if<double>(&each.value_))
            inputs.push_back(b.scalar(type, *number));
        else if (const auto* size = std::get_if<expr>(&each.value_))
            inputs.push_back(b.convert(sizes_as_tensor(b, shape{int64_type}, {*size}), type));
        else
            inputs.push_back(each.get());
    }
    return {b, b.elementwise(name, inputs)};
}

term fold_index(const term& index, const expr& length, boundary rule) {
    if (rule == boundary::edge)
        return clamp(index, 0, length - 1);
    if (rule == boundary::wrap)
        return index % length;
    const expr period = rule == boundary::reflect ? max(2 * length - 2, 1) : 2 * length;
    const term phase = index % period;
    return min(phase, (rule == boundary::reflect ? period : period - 1) - phase);
}

} // namespace ingot::op
