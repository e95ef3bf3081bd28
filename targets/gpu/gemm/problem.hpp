#pragma once

#include "targets/gpu/tile/output_writer.hpp"
#include "targets/gpu/tile/schedule.hpp"
#include "targets/gpu/tile/tile_source.hpp"

namespace ingot::gpu {

/// The product at the core of a contract kernel. A convolution is one whose left operand is a view of windows.
///
/// A *dual* GEMM has a second core with the same left operand and shape, as in a gated activation.
struct gemm_problem {
    gemm_problem(const chip& target, const codegen::fused_kernel& source);

    std::vector<instruction_ref> cores;
    std::vector<expr> batch;
    expr m;
    expr n;
    expr k;
    /// The left one, and each core's right one. All are rows (M or N) by K.
    std::vector<tile_source> operands;
    element_type type;
    element_type accumulator_type;
    /// Null if the product takes multiply-adds.
    const matrix_instruction* instruction = nullptr;
    /// The wgmma and the mma GEMM take its float32 in parts, by `chip::split_instruction`.
    bool splits_floats = false;
    epilogue_work work;
    /// For the experts of a mixture: the scalar that counts the matrices whose results are needed. Otherwise null.
    instruction_ref used_matrices = nullptr;

    const tile_source& left() const { return operands[0]; }
    const tile_source& right() const { return operands[1]; }
    int core_count() const { return static_cast<int>(cores.size()); }

    /// Tiles of `size`, in bands of about `band_rows` rows of the result.
    tile_grid grid(const cell& size, int band_rows) const;
    output_window window(const tensor_index& matrix, const coordinates& first) const { return {matrix, first, m, n}; }
    /// Where each operand's tile begins.
    std::vector<expr> first_rows(const output_window& tile) const;
};

/// Sizes at which a product has as many rows as it can, up to `rows`.
symbol_values sizes_for_rows(const expr& count, std::int64_t rows);

} // namespace ingot::gpu
