#include "src/ops/views/extend.hpp"

#include "src/ir/op_registry.hpp"
#include "src/ops/evaluation.hpp"
#include "src/ops/shape_rules.hpp"

namespace ingot::op {
namespace {

expr source_position(const extend& how, const expr& position, const expr& length) {
    const expr i = position - how.before;
    const expr last = length - 1;
    // The clamp changes no reflected position, but gives it its true range.
    return min(max(how.reflects ? min(max(i, -i), 2 * last - i) : i, 0), last);
}

const op_registration registered{extend{}};

} // namespace

expr extend::fits(const expr& length) const {
    return both(less_equal(0, min(before, after)), less(reflects ? max(before, after) : 0, length));
}

shape extend::compute_shape(const input_shapes& inputs) const {
    const shape& input = only_input(inputs);
    std::vector<expr> dims = input.dims();
    expr& length = dims[normalize_axis(axis, dims.size())];
    inputs.require(fits(length), "axis ", axis, " of ", input, " cannot be extended by ", before, " and ", after);
    length = before + length + after;
    return input.with_dims(dims);
}

argument extend::evaluate(const shape& output, const input_values& inputs) const {
    const std::size_t along = normalize_axis(axis, output.ndim());
    const expr& length = inputs[0].get_shape().dims()[along];
    const argument places = tabulate(shape{int64_type, std::vector{output.dims()[along]}},
                                     [&](std::int64_t i) { return source_position(*this, i, length).constant(); });
    return gather{axis}.evaluate(output, {inputs[0], places});
}

index_map extend::source_of(const index_query& query) const {
    const std::size_t along = normalize_axis(axis, query.output.ndim());
    tensor_index index = query.index;
    index[along] = source_position(*this, index[along], query.inputs[0].dims()[along]);
    return {{{0, index}}};
}

std::optional<term> try_extend(const term& x, std::size_t axis, const expr& before, const expr& after, boundary rule) {
    const extend how{static_cast<std::int64_t>(axis), before, after, rule == boundary::reflect};
    if ((rule != boundary::edge && rule != boundary::reflect) || !proved(how.fits(x.dims()[axis])))
        return std::nullopt;
    return x.then(how);
}

} // namespace ingot::op
