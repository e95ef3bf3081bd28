#pragma once

#include <ingot/match/pattern.hpp>

namespace ingot::match {

/// Looks for ways in which the conditions from number `first` up to `count` all hold, and then `rest()` does.
/// `try_one(i, continuation)` offers the ways of condition `i`.
///
/// A way that binds no name cannot be what makes a later part fail, so it is final. That keeps the search linear for
/// all but the parts that bind, and its depth small.
template <class TryOne, class Rest>
bool all_hold(std::size_t first, std::size_t count, const result& found, const TryOne& try_one, const Rest& rest) {
    const std::size_t bound = found.instructions.size();
    for (std::size_t i = first; i < count; ++i) {
        bool is_final = false;
        const bool holds = try_one(i, [&](instruction_ref) {
            is_final = found.instructions.size() == bound;
            return is_final || all_hold(i + 1, count, found, try_one, rest);
        });
        if (!holds || !is_final)
            return holds;
    }
    return rest();
}

} // namespace ingot::match
