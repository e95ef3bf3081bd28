#pragma once

#include <ingot/builder.hpp>
#include <ingot/index_map.hpp>

#include <optional>

/// Scatters and slice assignments, seen as writes into the row-major memory of the tensor behind their views.
namespace ingot {

struct strided_write {
    /// An index from data. It has the rank of the updates once it is reshaped to `dims`.
    struct coordinate {
        instruction_ref source = nullptr;
        /// If set, the coordinate is this column of the source's last dimension.
        std::optional<std::size_t> column;
        expr extent;
        expr stride;
        bool counts_from_end = true;
    };

    instruction_ref updates = nullptr;
    /// The updates' dimensions, as the data spells them.
    std::vector<expr> dims;
    /// For each of those, whether the coordinates differ along it. The others make a window.
    std::vector<bool> is_listed;
    std::vector<coordinate> coordinates;
    std::string reduction = "none";
    /// An element goes to `start`, plus its index times `strides`, plus each coordinate times its stride.
    expr start;
    std::vector<expr> strides;
};

/// An instruction that is `base` with some writes, in their order, and then rearranged.
struct edit {
    instruction_ref base = nullptr;
    std::vector<strided_write> writes;
    /// The reshapes and transposes, from the last to the first.
    std::vector<instruction_ref> views;
};

/// The tensor that `ins` changes a part of, if it is a scatter or a slice assignment. Otherwise null.
instruction_ref edited_input(instruction_ref ins);
/// A slice that is assigned its own elements with a few changes gives only those.
std::optional<edit> as_edit(instruction_ref ins);

/// Adds the `write_rows` that equals `ins`, if that replaces a single row of `base` and is its only reader. Else null.
instruction_ref as_written_row(builder& b, instruction_ref ins, instruction_ref base);

/// Adds the `scatter_in_place` that does a write. `after` are values that must be stored before it runs.
instruction_ref add_write(builder& b, instruction_ref data, const strided_write& write, bool prefers_sorted,
                          const std::vector<instruction_ref>& after);

} // namespace ingot
