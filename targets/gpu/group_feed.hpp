#pragma once

#include "targets/gpu/coded_weights.hpp"
#include "targets/gpu/group_tiling.hpp"

namespace ingot::gpu {

/// Brings one operand's tiles into the stages of a kernel of warp groups: by bulk copies if it has boxes, and otherwise
/// by an asynchronous copy for each piece, which serves any view, such as the windows of a convolution. Weights
/// that are decoded pass through the producer's registers.
class group_feed {
public:
    group_feed(const block& here, const group_problem& problem, const group_problem::operand& operand,
               const group_tiling& tile);

    bool is_boxed() const { return operand_->boxes.has_value(); }
    /// True if its boxes may be loaded while the kernel before this one still runs.
    bool is_early() const { return is_early_; }
    int elements() const { return rows_ * problem_->stage_depth(); }
    /// The operand of a product, from a row that is a multiple of 64 on.
    group_operand in_stage(const kernel::buffer& tile, const expr& row) const;

    /// By one thread.
    void prefetch() const;
    /// The producer's threads prepare for a tile.
    void begin(const tile_corner& corner, const expr& thread);
    /// By one thread. The mbarrier counts the whole tile, of which this block may load only a part.
    void load_boxes(const kernel::buffer& tile, const expr& step, const kernel::buffer& mbarrier,
                    const expr& rank) const;
    /// By all of the producer's threads.
    void gather(const kernel::buffer& tile, const expr& step) const;
    // The same for an operand that is computed, in three parts. Only the last needs the stage to be empty.
    /// Nothing, unless the weights are codes whose loads can go ahead of their decoding. Past the last step, it
    /// repeats that one.
    kernel::values load_codes(const expr& step) const;
    kernel::values compute(const expr& step, const kernel::values& codes) const;
    void store(const kernel::buffer& tile, const kernel::values& computed) const;

private:
    /// Neighbouring elements that this thread moves in each stage.
    struct piece {
        /// One for each 16 bytes.
        kernel::values places;
        /// Within the operand, with the lane if that runs along the rows.
        expr row;
        /// Within the stage.
        expr depth;
    };

    fused::position position_of(const piece& each, const expr& step, const expr& lane) const;

    const block* here_;
    const group_problem* problem_;
    const group_problem::operand* operand_;
    swizzled_layout layout_;
    int rows_;
    int sharers_;
    int lanes_;
    bool is_early_;
    kernel::buffer map_;
    std::optional<coded_weights> codes_;

    tensor_index batch_;
    expr first_row_;
    std::vector<piece> pieces_;
};

} // namespace ingot::gpu
