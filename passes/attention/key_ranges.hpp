#pragma once

#include <ingot/builder.hpp>

#include <optional>

namespace ingot {

/// For each row of scores, the keys from `begin` up to `end`. Both are int64 from 0 to the number of keys, and
/// broadcast to [..., queries, 1]. A null one is no limit.
struct key_range {
    instruction_ref begin = nullptr;
    instruction_ref end = nullptr;
};

/// Adds the arithmetic on ranges of keys to a module.
class key_ranges {
public:
    key_ranges(builder& b, expr keys) : builder_(&b), keys_(std::move(keys)) {}

    /// The keys for which `condition` is `wanted`, if it compares their positions with something of the row.
    std::optional<key_range> solve(instruction_ref condition, bool wanted) const;

    struct hull {
        /// From the first to the last key that is not `hidden`.
        key_range range;
        /// For each row, whether no key in the range is `touched`.
        instruction_ref is_clear = nullptr;
    };
    /// Reads the conditions when the program runs, in one kernel of reductions.
    hull measure(instruction_ref hidden, instruction_ref touched) const;

    /// For each row, whether none of its range is `touched`, which has one element for each key.
    instruction_ref is_clear(const key_range& range, instruction_ref touched) const;

    key_range intersect(const key_range& a, const key_range& b) const;
    /// `a` in the rows where `condition` holds, else `b`.
    key_range choose(instruction_ref condition, const key_range& a, const key_range& b) const;
    instruction_ref has_keys(const key_range& range) const;
    key_range none() const { return {nullptr, size(0)}; }
    /// With no null bound.
    key_range spelled_out(const key_range& range) const;

private:
    struct linear;
    std::optional<linear> as_linear(instruction_ref x, int depth) const;
    linear combine(const linear& a, const linear& b, bool subtract) const;
    instruction_ref size(const expr& value) const;

    builder* builder_;
    expr keys_;
};

} // namespace ingot
