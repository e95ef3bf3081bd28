#include "src/ops/building.hpp"

#include "src/ops/constants.hpp"
#include "src/ops/shape_rules.hpp"

namespace ingot::op {

instruction_ref widen(builder& b, instruction_ref x) { return b.convert(x, compute_type(x->type())); }

instruction_ref size_like(builder& b, instruction_ref like, const expr& size) {
    instruction_ref scalar = size.is_constant() ? b.constant(literal{shape{like->type()}, {size.constant()}})
                                                : b.convert(b.reshape(b.add(sizes{{size}}), {}), like->type());
    return b.broadcast(scalar, like->dims());
}

instruction_ref sizes_as_tensor(builder& b, const shape& s, const std::vector<expr>& values) {
    if (const auto constants = constants_of(values))
        return b.constant(literal{s, *constants});
    return b.convert(b.reshape(b.add(sizes{values}), s.dims()), s.type());
}

instruction_ref positions_along(builder& b, const std::vector<expr>& dims, std::size_t axis) {
    std::vector<expr> column(dims.size() - axis, 1);
    column.front() = dims[axis];
    return b.broadcast(b.reshape(b.add(iota{dims[axis]}), column), dims);
}

instruction_ref reduce_and_spread(builder& b, const operation& reduction, instruction_ref x) {
    return b.broadcast(b.add(reduction, x), x->dims());
}

instruction_ref pad_to(builder& b, instruction_ref x, const std::vector<expr>& dims) {
    std::vector<expr> pads(dims.size(), 0);
    for (std::size_t d = 0; d < dims.size(); ++d)
        pads.push_back(dims[d] - x->dims()[d]);
    return x->dims() == dims ? x : b.add(pad{pads}, x);
}

instruction_ref crop_to(builder& b, instruction_ref x, const std::vector<expr>& dims) {
    for (std::size_t d = 0; d < dims.size(); ++d)
        x = b.slice(x, static_cast<std::int64_t>(d), 0, dims[d]);
    // A slice clamps its end, and so may spell the same size another way.
    return b.reshape(x, dims);
}

std::vector<std::int64_t> axes_between(std::size_t first, std::size_t last) {
    return sublist(identity_permutation(last), first);
}

} // namespace ingot::op
