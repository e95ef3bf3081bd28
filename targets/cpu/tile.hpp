#pragma once

#include "targets/cpu/operands.hpp"

/// The innermost loops of a product. tiling.hpp explains the words.
namespace ingot::cpu {

/// One layer of one strip, while it passes over a group of panels.
struct strip_work {
    product_layer layer;
    index_range panels;
    /// The band's strips, and which of them this is.
    index_range band;
    expr number;
    /// The strip's sums for the group, row by row.
    kernel::buffer sums;
    /// For AMX: whether each tile of the band has met tiny values in an earlier layer.
    kernel::buffer tiny_tiles;
};

/// Readies one layer of a group for its strips.
void fill_group(codegen::emitter& e, const product_tiling& tiling, const right_group& right, const product_layer& layer,
                const index_range& panels);

/// Adds one layer of each panel to the strip's sums. `rows` is what `left_strip::fill` gave, cut to the tile's height.
void multiply_strip(codegen::emitter& e, const product_tiling& tiling, const product_operands& operands,
                    const strip_work& strip, std::span<const kernel::buffer> rows);

} // namespace ingot::cpu
