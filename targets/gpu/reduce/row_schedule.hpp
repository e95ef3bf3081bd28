#pragma once

#include "targets/codegen/reduction.hpp"
#include "targets/gpu/arch/chip.hpp"

namespace ingot::gpu {

/// How a reduce kernel's domain is cut into vectors. Lanes follow memory: along the row for a softmax, across rows for
/// a column sum or a pooling.
struct row_vectors {
    explicit row_vectors(const codegen::fused_kernel& source);

    bool along() const { return layout.rows_are_contiguous(); }
    /// These count vectors in the direction of the lanes.
    expr rows() const { return layout.rows() / (along() ? 1 : lanes); }
    expr columns() const { return layout.columns() / (along() ? lanes : 1); }

    codegen::row_layout layout;
    int lanes = 1;
    /// True if a row's length is no multiple of `lanes`. Its vectors then lie where memory is aligned, and the
    /// elements before the first and after the last are taken one by one.
    bool ragged = false;
    /// The vectors of the longest of `kernel_domain::groups`, which neighbouring threads of one warp must take.
    int in_group = 1;
};

/// True if some output has an element for each position, rather than for each row.
bool writes_positions(const codegen::fused_kernel& source);

/// True if one pass over a row does all that the kernel has to, so that nothing need stay in registers.
bool needs_one_pass(const codegen::fused_kernel& source);

/// How threads share the rows.
struct row_schedule {
    /// The threads of one block that take one row; a power of two.
    int parts = 1;
    /// The blocks that take one row, as a cluster.
    int blocks = 1;
    /// The vectors that a thread holds at a time.
    int steps = 1;
    /// True if those are all of its share, so that the row is read once however many passes there are.
    bool resident = true;
    /// The most rows that a block takes one after another. With several, what is the same for all rows (a norm's
    /// weights) is loaded once, and the next `stages` rows are on their way while one is worked on.
    int turns = 1;
    int stages = 0;
    /// A ragged row's first whole vector lies at a multiple of this many, so that no two warps share a sector.
    int aligned_vectors = 1;
    /// The rows of a thread that has tiny ones to itself. It starts all their loads first.
    int repeats = 1;
};

/// The schedules for a kernel, each with the sizes that it is for unless an earlier one is.
std::vector<std::pair<expr, row_schedule>> choose_row_schedules(const chip& target, const codegen::fused_kernel& source,
                                                                bool general);

} // namespace ingot::gpu
