#pragma once

#include "targets/cpu/loops.hpp"
#include "targets/cpu/tiling.hpp"

/// A product's operands, brought to where its tiles read them. tiling.hpp explains the words.
namespace ingot::cpu {

/// One layer of one matrix in the batch.
struct product_layer {
    tensor_index batch;
    expr number;
    index_range depth;
};

/// One layer of one strip of the left operand, on the stack.
class left_strip {
public:
    left_strip(fused::emitter& e, const product_tiling& tiling);

    /// Fills `height` rows. Those past the end of the matrix are arbitrary.
    void fill(const product_layer& layer, const expr& first_row, const expr& height) const;
    /// `k` counts from the start of the layer.
    kernel::value element(int row, const kernel::value& k) const;

private:
    void fill_row(const product_layer& layer, const expr& row, const kernel::buffer& to) const;
    void fill_columns(const product_layer& layer, const expr& first_row) const;

    fused::emitter* e_;
    const product_tiling* tiling_;
    std::int64_t row_stride_ = 1;
    std::int64_t depth_stride_ = 1;
    kernel::buffer elements_;
};

/// One layer of one group of the right operand: on the stack, unless the input already has panels.
class right_group {
public:
    right_group(fused::emitter& e, const product_tiling& tiling);

    /// Columns past the end of the matrix are arbitrary.
    void fill(const product_layer& layer, const index_range& panels) const;
    /// The layer's rows of one of the filled panels, one after the other.
    kernel::buffer panel(const product_layer& layer, const index_range& panels, const expr& number) const;

private:
    void fill_by_rows(const product_layer& layer, const index_range& panels) const;
    void fill_by_columns(const product_layer& layer, const index_range& panels) const;

    fused::emitter* e_;
    const product_tiling* tiling_;
    kernel::buffer elements_;
};

} // namespace ingot::cpu
