#pragma once

#include "targets/gpu/block.hpp"
#include "targets/gpu/copier.hpp"

namespace ingot::gpu {

/// Brings rows of queries, keys or values to shared memory, with zeros for what does not exist.
struct row_copy {
    instruction_ref source = nullptr;
    /// The element of `source` for a row and a column of the tile, and whether the row exists.
    std::function<fused::position(const expr& row, const expr& column)> locate;
    /// The offset in shared memory of a row and a column. 16 bytes of a row lie together.
    std::function<expr(const expr& row, const expr& column)> place;
    int rows = 0;
    /// Those of the tile, and those of them that exist.
    int columns = 0;
    int size = 0;

    /// Adds the copy to the open group. Aligned pieces of an input go asynchronously where the chip can.
    void start(const block& here, copier& copies, const kernel::buffer& to) const;
    /// The same in a loop, for a source that may take much code. What is not asynchronous is stored at once.
    void start_in_loop(const block& here, const kernel::buffer& to, const expr& thread, int threads) const;

private:
    int lanes() const;
    /// Gives the store that remains to be done, if any.
    std::function<void()> start_piece(const block& here, const kernel::buffer& to, const expr& number) const;
};

} // namespace ingot::gpu
