#pragma once

#include <ingot/module.hpp>

namespace ingot {

/// A forest in which each instruction's parent is its nearest dominator.
struct dominator_info {
    /// An instruction that has no dominator is not a key.
    instruction_map ins2idom;

    /// The nearest dominator, or null.
    instruction_ref immediate(instruction_ref ins) const;
    /// True if `a` dominates `b`, and is not `b`.
    bool strictly_dominate(instruction_ref a, instruction_ref b) const;
};

/// `a` dominates `b` if every path to `b` from a parameter, a literal or an op with no inputs goes through `a`.
dominator_info compute_dominator(const module& m);
/// `a` post-dominates `b` if every path from `b` goes through `a`, so that nothing needs `b` once `a` is replaced.
dominator_info compute_post_dominator(const module& m);

} // namespace ingot
