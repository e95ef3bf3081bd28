#pragma once

#include "targets/codegen/attention.hpp"
#include "targets/codegen/backend.hpp"
#include "targets/gpu/tile/output_writer.hpp"
#include "targets/gpu/tile/schedule.hpp"
#include "targets/gpu/tile/tile_source.hpp"

namespace ingot::gpu {

/// The part of an attention that a block takes: some packed rows of one matrix, against one part of the keys, for one
/// slice of the values' columns.
struct attention_work {
    tensor_index entry;
    expr first_row;
    expr part;
    expr first_column;
};

/// The int32 keys from `begin` up to `end`.
struct key_span {
    kernel::value begin;
    kernel::value end;
};

/// The most columns of the values that a block sums. Each slice of wider values computes the scores again.
inline constexpr int widest_slice = 256;
int slice_width(std::int64_t width);

/// An attention, as the tile layer sees it.
struct attention_problem : codegen::attention {
    explicit attention_problem(const codegen::fused_kernel& source);

    /// Packed rows by the head's size; and the head's size by the keys, along which a block walks.
    tile_source query_source;
    tile_source key_source;
    tile_source value_source;
    /// If set, the scores leave this factor out, and it joins the exponential's own.
    std::optional<double> late_scale;

    int slices() const { return rounded_up(width, widest_slice) / widest_slice; }
    tile_grid grid(int block_rows) const;
    attention_work work_at(const block& here, const tile_place& place, int block_rows) const;
    output_window window(const block& here, const attention_work& work) const;

    /// The keys that a packed row may see, and those of them at which it has its plain scores. A row past the last
    /// repeats it.
    key_span visible_keys(const block& here, const tensor_index& entry, const expr& row) const;
    key_span plain_keys(const block& here, const tensor_index& entry, const expr& row) const;
};

/// The kernels for prefill on a chip with wgmma. None if it has none, or the keys and values are neither matrices
/// for TMA nor gathered lines.
std::vector<codegen::kernel_plan> plan_wgmma_attention(const chip& target, const attention_problem& problem,
                                                       const codegen::fused_kernel& source);

} // namespace ingot::gpu
