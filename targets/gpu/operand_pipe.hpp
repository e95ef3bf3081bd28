#pragma once

#include "targets/gpu/block.hpp"
#include "targets/gpu/copier.hpp"
#include "targets/gpu/tiling.hpp"

namespace ingot::gpu {

/// Brings one operand's tiles from global memory into a ring of stages in shared memory.
///
/// Aligned pieces of an input go by asynchronous copy where the chip has it. All else passes through registers, and
/// its stores are deferred, so that the products in between hide the wait.
class operand_pipe {
public:
    /// The block's tile begins at `first_row` of the matrix that `batch` selects.
    operand_pipe(const block& here, const contraction& product, const contraction_operand& operand, const tiling& tile,
                 tensor_index batch, const expr& first_row, const kernel::buffer& ring);

    /// Begins to fetch tile number `step` along k. What lies past the product's depth arrives as zeros, but a tile
    /// after the last may hold anything.
    void start(copier& copies, const expr& step, const expr& stage) const;

    bool is_depth_major() const { return operand_->depth_major; }
    const kernel::buffer& ring() const { return ring_; }
    /// Where an element of a stage's tile is in the ring.
    expr offset(const expr& stage, const expr& row, const expr& depth) const;

private:
    /// `lanes_` neighbouring elements that this thread moves in each stage.
    struct piece {
        /// Within the tile.
        expr row;
        expr depth;
        /// Within the operand, with the lane if that runs along the rows.
        expr source_row;
    };

    const block* here_;
    const contraction* product_;
    const contraction_operand* operand_;
    tiling tile_;
    shared_matrix matrix_;
    tensor_index batch_;
    kernel::buffer ring_;
    /// The elements in one line of the tile, along which memory runs.
    int line_;
    int lanes_;
    int piece_bytes_;
    std::vector<piece> pieces_;
};

} // namespace ingot::gpu
