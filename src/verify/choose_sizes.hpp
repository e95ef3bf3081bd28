#pragma once

#include <ingot/verify.hpp>

namespace ingot::verification {

/// The symbols in the parameters' dimensions, in order of first use.
std::vector<expr> input_symbols(const module& m);

/// The smallest sizes, then ones, then two mixtures of primes and sizes just past a power of two.
std::vector<symbol_values> default_sizes(const program& p);

/// What a program or an executable asks of a call.
struct signature {
    std::vector<tensor_info> inputs;
    std::vector<size_check> checks;
};
signature signature_of(const module& m);

/// A value for each symbol of the inputs that fits the given inputs and passes the checks.
symbol_values choose_sizes(const signature& expected, const input_options& options);

} // namespace ingot::verification
