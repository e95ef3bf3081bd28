#pragma once

#include <ingot/argument.hpp>

namespace ingot {

/// Pseudo-random values that depend only on the shape and the seed: floats in [-1, 1), signed integers in [-8, 8),
/// unsigned ones in [0, 16), and bools.
argument generate_argument(const shape& s, std::uint64_t seed = 0);
literal generate_literal(const shape& s, std::uint64_t seed = 0);

/// Every element is `x`.
argument fill_argument(const shape& s, double x = 0);
/// `start`, `start + 1` and so on, in row-major order.
argument iota_argument(const shape& s, std::int64_t start = 0);

/// The magnitude of each element.
literal abs(const literal& values);

} // namespace ingot
