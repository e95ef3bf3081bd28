#pragma once

#include "targets/gpu/tile/epilogue.hpp"
#include "targets/gpu/tile/mma.hpp"

namespace ingot::gpu {

/// The unit for the product with the keys, or with the values. Its rows are queries.
matrix_unit attention_unit(const chip& target, element_type type, bool for_keys);

/// The part of an attention that one block takes, and how its warps share it.
struct attention_tiling {
    /// The rows and the keys of one warp's scores.
    int rows = 0;
    int keys = 0;
    int warps_down = 1;
    /// Warps that share rows and split each stage's keys.
    int warps_across = 1;
    int stages = 2;
    /// The sizes of a query and of a value, padded.
    int depth = 0;
    int width = 0;
    /// The values are read from the keys' tile, and have none of their own.
    bool has_values_in_keys = false;

    int block_rows() const { return rows * warps_down; }
    int block_keys() const { return keys * warps_across; }
    int warps() const { return warps_down * warps_across; }
    epilogue_plan epilogue() const;
};

/// A tiling for about this many packed rows in each of this many matrices. Nothing if the heads are too large for the
/// chip's shared memory.
std::optional<attention_tiling> choose_attention_tiling(const chip& target, element_type type, int depth, int width,
                                                        std::int64_t rows, std::int64_t matrices,
                                                        bool has_values_in_keys = false);

/// Emits the kernel, and gives its number of blocks.
expr generate_mma_attention(const chip& target, codegen::emitter& body, const attention_tiling& tiling);

} // namespace ingot::gpu
