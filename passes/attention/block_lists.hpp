#pragma once

#include "passes/attention/key_ranges.hpp"

#include <array>

/// Block-sparse attention: the inputs `op::attention::block_list` and `blocks_so_far`, and what they are made of.
namespace ingot {

/// What a condition is in each block of scores. Both are bool, and broadcast to [..., blocks of rows, blocks of keys].
struct block_flags {
    /// False only if it holds nowhere in the block.
    instruction_ref somewhere = nullptr;
    /// True only if it holds everywhere.
    instruction_ref everywhere = nullptr;
};

/// Adds the arithmetic on blocks to a module, for scores of `dims`.
class block_lists {
public:
    block_lists(builder& b, std::vector<expr> dims) : builder_(&b), dims_(std::move(dims)) {}

    /// True if a part of the condition is a view that repeats each element of a table over a block of scores.
    bool has_table(instruction_ref condition, int depth = 0) const;

    /// It reads only such tables, and knows nothing of the other parts.
    block_flags of_condition(instruction_ref condition, int depth = 0) const;
    /// Of the keys within a range that has both bounds.
    block_flags of_range(const key_range& range) const;
    block_flags unknown() const;
    block_flags both(const block_flags& a, const block_flags& b) const;
    block_flags negated(const block_flags& x) const;

    /// The two inputs, from the flags of what the masks show. `group` neighbouring heads get one list.
    std::vector<instruction_ref> inputs(const block_flags& shown, std::int64_t group) const;

private:
    /// The rows and keys over which a table's element is repeated, up to a block's. Nothing if they are too few.
    std::optional<std::array<std::int64_t, 2>> cell_of(instruction_ref condition) const;

    builder* builder_;
    std::vector<expr> dims_;
};

} // namespace ingot
