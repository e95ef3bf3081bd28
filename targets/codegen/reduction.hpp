#pragma once

#include "targets/codegen/emitter.hpp"

/// What the reduce generators of all targets share.
namespace ingot::codegen {

/// The reduction's result over no elements, in its `compute_type`.
kernel::value reduction_identity(kernel::function& f, instruction_ref reduction);
kernel::value reduction_combine(instruction_ref reduction, const kernel::value& a, const kernel::value& b);
/// Combines the lanes of `x`, a power of two of them, to a scalar.
kernel::value reduction_fold(instruction_ref reduction, kernel::value x);

/// A domain as rows and columns: the dimensions that are kept and those that are reduced, each in the kernel's order.
/// A map's domain is all rows.
class row_layout {
public:
    explicit row_layout(const fused_kernel& source);

    const std::vector<expr>& row_dims() const { return row_dims_; }
    const std::vector<expr>& column_dims() const { return column_dims_; }
    expr rows() const { return product(row_dims_); }
    expr columns() const { return product(column_dims_); }
    /// True if neighbours in memory are in one row, so that lanes should run along it; false if across the rows.
    bool rows_are_contiguous() const { return rows_are_contiguous_; }

    /// The domain's index, from one under `row_dims` and one under `column_dims`.
    tensor_index index(const tensor_index& row, const tensor_index& column) const;
    /// The same from their row-major numbers.
    tensor_index index(const expr& row, const expr& column) const;

private:
    std::size_t rank_ = 0;
    /// Dimensions of size 1 are in neither list.
    std::vector<std::size_t> row_axes_;
    std::vector<std::size_t> column_axes_;
    std::vector<expr> row_dims_;
    std::vector<expr> column_dims_;
    bool rows_are_contiguous_ = false;
};

} // namespace ingot::codegen
