#pragma once

#include "targets/gpu/attention/lane_tile.hpp"
#include "targets/gpu/fragments.hpp"

namespace ingot::gpu {

/// A small matrix product whose rows are queries, whichever operand of the chip's instruction they are.
///
/// AMD's sums give a lane one column and several rows. With the operands swapped, a lane has several keys of one
/// query, as on NVIDIA's chips, and the weights can go on to the second product without leaving their registers.
struct attention_unit {
    /// `depth_major` tells how the other operand lies in shared memory.
    attention_unit(const chip& target, element_type type, bool depth_major);

    kernel::value multiply(const block& here, const kernel::value& left, const kernel::value& right,
                           const kernel::value& sum) const;
    /// True if each lane's sums are a left operand, in some order of the depth.
    bool feeds_itself() const;

    matrix_instruction instruction;
    bool is_plain = false;
    bool is_swapped = false;
    int rows = 0;
    int columns = 0;
    int depth = 0;
    fragment_layout left;
    fragment_layout right;
    fragment_layout sums;
};

/// The part of an attention that one block takes, how its warps share it, and where it lies in shared memory.
struct attention_tiling {
    /// The rows and the keys of one warp's scores.
    int rows = 0;
    int keys = 0;
    int warps_down = 1;
    /// Warps that share rows and split each stage's keys. Their sums meet in the epilogue.
    int warps_across = 1;
    int stages = 2;

    // The rest follows from those. Offsets and pitches count elements.
    int depth = 0;
    int width = 0;
    int key_pitch = 0;
    int value_pitch = 0;
    /// Lines are not padded. Instead the number of each 16 bytes in a line is xor-ed with the line's, modulo 8.
    bool is_swizzled = false;
    /// 0 if the weights stay in registers.
    int weight_pitch = 0;
    int first_stage = 0;
    int stage_size = 0;
    int first_weight = 0;
    /// The epilogue's floats take the memory of all the above. A row's maximum and total follow its sums.
    int sum_pitch = 0;
    std::int64_t shared_bytes = 0;

    int block_rows() const { return rows * warps_down; }
    int block_keys() const { return keys * warps_across; }
    int warps() const { return warps_down * warps_across; }
    /// Where the element at an offset among the queries, keys and values really lies.
    kernel::value swizzle(const kernel::value& offset) const;
};

/// A tiling for about this many packed rows in each of this many matrices. Nothing if the heads are too large for the
/// chip's shared memory.
std::optional<attention_tiling> choose_attention_tiling(const chip& target, element_type type, int depth, int width,
                                                        std::int64_t rows, std::int64_t matrices);

/// One warp's two products, on operands in shared memory.
class warp_attention {
public:
    warp_attention(const block& here, element_type type, const attention_tiling& tile, const kernel::buffer& memory);

    const lane_tile& score_tile() const { return scores_; }
    const lane_tile& sum_tile() const { return sums_; }
    /// Where the warp's share begins among the block's rows and a stage's keys.
    const expr& first_row() const { return first_row_; }
    const expr& first_key() const { return first_key_; }

    /// Keeps the queries in registers, if there is room.
    void hold_queries();
    /// These take and give the rows of a tile. All warps of the block must call the second together.
    kernel::values products(const expr& stage) const;
    kernel::values add_values(const expr& stage, const kernel::values& weights, const kernel::values& sums) const;

private:
    using step_loader = std::function<kernel::values(const expr& step)>;
    shared_operand operand(int pitch, bool depth_major) const;
    kernel::values load(const shared_operand& from, const fragment_layout& layout, int rows, int count,
                        const expr& origin) const;
    kernel::values load_queries(const expr& step) const;
    kernel::values multiply(const attention_unit& unit, int steps, const step_loader& left, const step_loader& right,
                            kernel::values sums) const;
    kernel::values as_left_operands(const kernel::values& weights, int step) const;
    fragment_layout value_layout() const;

    const block* here_;
    attention_tiling tile_;
    kernel::buffer memory_;
    attention_unit first_;
    attention_unit second_;
    lane_tile scores_;
    lane_tile sums_;
    expr first_row_;
    expr first_key_;
    std::vector<kernel::values> queries_;
};

} // namespace ingot::gpu
