#pragma once

#include "targets/cpu/loops.hpp"
#include "targets/cpu/tiling.hpp"

/// A product's operands, brought to where its tiles read them. tiling.hpp explains the words.
namespace ingot::cpu {

/// Of as many vectors as each has lanes, which is a power of two.
kernel::values transposed_square(kernel::values rows);

/// One layer of one matrix in the batch.
struct product_layer {
    tensor_index batch;
    expr number;
    index_range depth;
};

/// One layer of one strip of the left operand: on the stack, unless the input already has contiguous rows.
class left_strip {
public:
    left_strip(codegen::emitter& e, const product_tiling& tiling);

    /// Gives the start of each of a tile's rows. Those from `height` on must not be read, and those past the end of the
    /// matrix hold arbitrary numbers. Zeros fill the last word.
    std::vector<kernel::buffer> fill(const product_layer& layer, const expr& first_row, const expr& height) const;
    /// The elements from one word of a row to the next.
    std::int64_t word_stride() const { return word_stride_; }
    /// And from one row to the next, on the stack.
    std::int64_t row_stride() const { return row_stride_; }
    /// See `cpu::has_tiny_values`. `rows` is what `fill` gave, cut to the tile's height.
    kernel::value has_tiny_values(const product_layer& layer, std::span<const kernel::buffer> rows) const;

    expr row_or_last(const expr& row) const;
    /// Where the layer starts in `row_or_last(row)`, if the operand is read in place.
    kernel::buffer in_place(const product_layer& layer, const expr& row) const;

private:
    void fill_row(const product_layer& layer, const expr& row, const kernel::buffer& to) const;
    void fill_columns(const product_layer& layer, const expr& first_row) const;

    codegen::emitter* e_;
    const product_tiling* tiling_;
    std::int64_t row_stride_ = 1;
    std::int64_t word_stride_ = 1;
    kernel::buffer elements_;
};

/// One layer of one group of the right operand: on the stack, unless the input already has panels.
class right_group {
public:
    right_group(codegen::emitter& e, const product_tiling& tiling);

    /// What lies past the ends of the matrix is arbitrary.
    void fill(const product_layer& layer, const index_range& panels) const;
    /// The layer's rows of one of the filled panels, one after the other.
    kernel::buffer panel(const product_layer& layer, const index_range& panels, const expr& number) const;
    /// The row of words that starts with `k` in any panel, if the operand is read in place.
    kernel::buffer in_place(const tensor_index& batch, const expr& panel, const expr& k) const;

    /// Notes for each of the filled panels whether it has what `cpu::has_tiny_values` looks for.
    void find_tiny_values(const product_layer& layer, const index_range& panels) const;
    kernel::value has_tiny_values(const index_range& panels, const expr& number) const;

private:
    void copy_words(const product_layer& layer, const index_range& panels, const expr& k,
                    const vector_step& columns) const;
    void fill_by_panels(const product_layer& layer, const index_range& panels) const;
    void fill_by_rows(const product_layer& layer, const index_range& panels) const;
    void fill_by_columns(const product_layer& layer, const index_range& panels) const;

    codegen::emitter* e_;
    const product_tiling* tiling_;
    kernel::buffer elements_;
    kernel::buffer tiny_panels_;
};

struct product_operands {
    left_strip left;
    right_group right;
};

} // namespace ingot::cpu
