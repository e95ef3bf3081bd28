#pragma once

#include <ingot/generate.hpp>
#include <ingot/make_op.hpp>
#include <ingot/module.hpp>

#include <doctest/doctest.h>

#include <cmath>

namespace ingot::test {

using reals = std::vector<double>;
using integers = std::vector<std::int64_t>;

constexpr double nan = std::numeric_limits<double>::quiet_NaN();
constexpr double inf = std::numeric_limits<double>::infinity();
constexpr std::int64_t lowest = std::numeric_limits<std::int64_t>::min();
constexpr std::int64_t highest = std::numeric_limits<std::int64_t>::max();

argument floats(const integers& dims, const reals& values, element_type type = float_type);
argument ints(const integers& dims, const integers& values, element_type type = int64_type);
/// 0, 1, 2, ... as floats.
argument counting(const integers& dims);
/// Pseudo-random values that differ from call to call.
argument noise(const integers& dims, element_type type = float_type);

/// The op's result on the `ref` target.
argument run(const operation& op, const input_values& inputs);
/// Each result of an op that has several.
std::vector<argument> run_all(const operation& op, const input_values& inputs);

/// What the op's shape rule gives, and the number of conditions that it leaves to the call.
std::pair<shape, std::size_t> infer(const operation& op, const std::vector<shape>& inputs);
/// Checks that the op refuses the shapes with a message that has `words` in it.
void check_refusal(const operation& op, const std::vector<shape>& inputs, const char* words);

/// Checks equality to within `tolerance` times the larger of 1 and the value. NaN and infinity must match.
void check_close(const argument& actual, const reals& expected, double tolerance = 1e-6);

// These two check with fixed shapes, and again with symbols for the dimensions of all inputs but those from number
// `first_fixed` on. Equal sizes get one symbol; 1 stays a number, as it is what broadcasts.

/// Checks that following the view's index map gives what its evaluation does.
void check_index_map(const operation& op, const input_values& inputs, std::size_t first_fixed = SIZE_MAX);
/// Checks that the op, decomposed down to primitives, gives the shape and the values that its evaluation does.
void check_decomposition(const operation& op, const input_values& inputs, std::size_t first_fixed = SIZE_MAX);
/// The same, for parameters of these shapes.
void check_decomposition(const operation& op, const std::vector<shape>& shapes, const input_values& inputs);

} // namespace ingot::test
