#include "targets/codegen/reduction.hpp"

#include "src/ops/primitives.hpp"
#include "targets/codegen/arithmetic.hpp"

#include <ingot/generate.hpp>

namespace ingot::codegen {

using kernel::value;
using kind = op::reduce_kind;

value reduction_identity(kernel::function& f, instruction_ref reduction) {
    constexpr double infinity = std::numeric_limits<double>::infinity();
    const element_type type = compute_type(reduction->type());
    double identity = 0;
    switch (reduction->as<op::reduce>().kind) {
    case kind::sum:
        break;
    case kind::prod:
        identity = 1;
        break;
    case kind::max:
        identity = type == bool_type ? 0 : -infinity;
        break;
    case kind::min:
        identity = infinity;
        break;
    }
    return scalar_constant(f, fill_argument(shape{type}, identity));
}

value reduction_combine(instruction_ref reduction, const value& a, const value& b) {
    const bool is_logical = a.type() == bool_type;
    switch (reduction->as<op::reduce>().kind) {
    case kind::sum:
        return a + b;
    case kind::prod:
        return a * b;
    case kind::max:
        return is_logical ? a | b : kernel::max(a, b);
    case kind::min:
        return is_logical ? a & b : kernel::min(a, b);
    }
    __builtin_unreachable();
}

value reduction_fold(instruction_ref reduction, value x) {
    for (int half = x.lanes() / 2; half > 0; half /= 2) {
        const value low = slice(x, 0, half);
        x = reduction_combine(reduction, low, slice(x, half, half));
    }
    return x;
}

row_layout::row_layout(const fused_kernel& source) : rank_(source.domain().dims().size()) {
    const kernel_domain& domain = source.domain();
    for (const std::int64_t each : source.order()) {
        const auto axis = static_cast<std::size_t>(each);
        if (domain.dims()[axis] == 1)
            continue;
        rows_are_contiguous_ = domain.reduced()[axis];
        (domain.reduced()[axis] ? column_axes_ : row_axes_).push_back(axis);
        (domain.reduced()[axis] ? column_dims_ : row_dims_).push_back(domain.dims()[axis]);
    }
}

tensor_index row_layout::index(const tensor_index& row, const tensor_index& column) const {
    tensor_index result(rank_);
    for (std::size_t i = 0; i < row_axes_.size(); ++i)
        result[row_axes_[i]] = row.at(i);
    for (std::size_t i = 0; i < column_axes_.size(); ++i)
        result[column_axes_[i]] = column.at(i);
    return result;
}

tensor_index row_layout::index(const expr& row, const expr& column) const {
    return index(delinearize(row, row_dims_), delinearize(column, column_dims_));
}

} // namespace ingot::codegen
