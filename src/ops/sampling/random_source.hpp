#pragma once

#include "src/ops/term.hpp"

namespace ingot::op {

/// SplitMix64 (Steele, Lea and Flood), which can jump to any place in its stream. Each number is a hash of a key and
/// its own position, so it needs no state and fuses like any other.
class random_source {
public:
    /// `seed` is a uint64 scalar.
    random_source(builder& b, const term& seed);

    static term word(builder& b, std::uint64_t bits);
    /// A seed that changes with each call, and is different for each place in the program.
    static term fresh_seed(builder& b);

    /// The source for one iteration of a loop.
    random_source in_iteration(const expr& iteration) const;

    /// uint64 numbers of `count` random bits. Each `draw`, 0 or 1, gives other numbers.
    term bits(const std::vector<expr>& dims, int count, std::uint64_t draw = 0) const;
    /// From 0 up to, not including, 1, in steps that `type` holds exactly.
    term uniform(const std::vector<expr>& dims, element_type type, std::uint64_t draw = 0) const;
    /// By Box and Muller's method.
    term normal(const std::vector<expr>& dims, element_type type) const;

private:
    builder* builder_;
    term key_;
};

} // namespace ingot::op
