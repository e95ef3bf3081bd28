#pragma once

#include <ingot/verify.hpp>

namespace ingot::verification {

/// The symbols in the parameters' dimensions, in order of first use.
std::vector<expr> input_symbols(const module& m);

/// A value for each of those symbols that fits the given inputs and passes the module's checks.
symbol_values choose_sizes(const module& m, const input_options& options);

} // namespace ingot::verification
