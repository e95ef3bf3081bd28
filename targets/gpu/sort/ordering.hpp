#pragma once

#include "targets/codegen/backend.hpp"
#include "targets/gpu/arch/chip.hpp"

/// Plans refer to `target`, which must outlive them. A `generate_` function gives the number of blocks.
namespace ingot::gpu {

/// For a kernel of the family `scan`, `sort` or `scatter`.
std::vector<codegen::kernel_plan> plan_ordering(const chip& target, const codegen::fused_kernel& source);

/// For a `scan`, with a few threads or a block for each row.
expr generate_row_scan(const chip& target, codegen::emitter& e);
/// For a `topk_indices` whose rows fit in a block.
std::vector<codegen::kernel_plan> plan_merge_sort(const chip& target, const codegen::fused_kernel& source);
expr generate_digit_count(const chip& target, codegen::emitter& e);
expr generate_digit_sort(const chip& target, codegen::emitter& e);
/// For a `scatter_along` of which `scatters_within_blocks` is true.
expr generate_row_scatter(const chip& target, codegen::emitter& e);
/// For a `suppress_boxes`.
expr generate_suppression(const chip& target, codegen::emitter& e);

inline instruction_ref core_of(const codegen::fused_kernel& source) { return source.domain().cores().front(); }
/// The dimensions of the core, with 1 for its axis.
std::vector<expr> rows_of(instruction_ref core);

} // namespace ingot::gpu
