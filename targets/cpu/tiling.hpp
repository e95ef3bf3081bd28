#pragma once

#include "targets/cpu/dot_instruction.hpp"
#include "targets/cpu/weight_groups.hpp"

/// How a product of [M, K] by [K, N] is cut up.
///
/// N is cut into *panels* and M into *strips*; a strip of a panel is a *tile*, whose sums stay in registers. K is cut
/// into *layers*. One layer of a *group* of panels stays in the second cache while a *band* of strips passes over it,
/// and one layer of a strip stays in the first cache while it passes over the group's panels.
///
/// A panel holds one row of words after the other, where a word is what one lane of the `dot_instruction` takes.
namespace ingot::cpu {

struct tile_shape {
    int lanes = 1;
    /// A tile has this many rows, each of this many vectors.
    int rows = 1;
    int vectors = 1;

    int columns() const { return lanes * vectors; }
};

/// For a product in `type` whose result has this many columns.
tile_shape choose_tile(const kernel::machine& machine, element_type type, const expr& columns);

/// How an operand gets to where the tiles read it.
enum class operand_route : std::uint8_t {
    /// It is copied to the stack with the lanes along K.
    along_depth,
    /// It is copied with the lanes along M or N.
    across_depth,
    /// It is read where it lies: the left operand as rows, the right one as panels.
    in_place,
    /// The right operand is decoded to the stack with the lanes along N, one panel after the other.
    decoded,
};

struct product_tiling {
    instruction_ref left = nullptr;
    instruction_ref right = nullptr;
    dot_instruction instruction;
    /// Of the sums of all layers.
    element_type sum_type = float_type;
    std::vector<expr> batch;
    expr rows;
    expr columns;
    expr depth;

    tile_shape tile;
    /// If not 0, a tile's sums are in AMX's registers, and each of its products takes this many words.
    int amx_words = 0;
    /// A whole number of words.
    std::int64_t layer_depth = 1;
    std::int64_t group_panels = 1;
    std::int64_t band_strips = 1;

    operand_route left_route = operand_route::along_depth;
    operand_route right_route = operand_route::across_depth;
    /// If not 0, the left operand is contiguous only in runs of this length along K, such as the channels of one
    /// pixel of a convolution's window. It divides `depth` and `layer_depth`.
    std::int64_t run = 0;
    /// Of a right operand that is decoded.
    weight_groups groups;
    int epilogue_lanes = 1;

    /// The last strip's tile has a multiple of this many rows.
    int row_unit() const { return tile.rows / (amx_words != 0 ? 2 : 3); }
    expr strips() const { return ceil_div(rows, tile.rows); }
    expr panels() const { return ceil_div(columns, tile.columns()); }
    /// An empty K has one layer, so that its zeros are written.
    expr layers() const { return max(ceil_div(depth, layer_depth), 1); }
    expr is_last_layer(const expr& layer) const { return equal(layer, layers() - 1); }
    /// The elements in a vector of words.
    int deep_lanes() const { return tile.lanes * instruction.depth; }
    /// The words that hold this much of K.
    expr words(const expr& length) const { return ceil_div(length, instruction.depth); }
    /// Also the distance between rows of sums on the stack.
    std::int64_t group_columns() const { return group_panels * tile.columns(); }
};

/// AMX is left out for a left operand that lies across K.
product_tiling tile_product(const codegen::emitter& e, int amx_words);

/// True if the product's right operand is computed from constants, and a panel's row of those is contiguous.
bool decodes_by_panels(const codegen::fused_kernel& source, const tile_shape& tile);

/// The index of an element of one matrix in a batch.
tensor_index matrix_index(tensor_index batch, const expr& row, const expr& column);

} // namespace ingot::cpu
