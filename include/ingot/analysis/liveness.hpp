#pragma once

#include <ingot/module.hpp>

namespace ingot {

/// Where a tensor must be kept, in positions of `module::instructions`, both ends included.
struct live_range {
    instruction_ref value;
    /// Where it is computed. For one of an op's several results, that is at the op, not at the `get_tuple_elem`.
    std::size_t first = 0;
    /// Its last use, or `first` if it has none. An output lives to the module's end.
    std::size_t last = 0;
};

/// One for each tensor, in the module's order. A view counts as a tensor of its own.
std::vector<live_range> live_ranges(const module& m);

/// Goes backwards, and visits each tensor that is needed with the others that must be kept while it is computed, and
/// after. Those leave out the inputs whose last user it is.
void liveness(const module& m,
              const std::function<void(instruction_ref, const std::unordered_set<instruction_ref>&)>& visit);

} // namespace ingot
