#pragma once

#include <ingot/program.hpp>

namespace ingot::fuzzer {

/// A small valid program that depends only on the seed. Its symbols are `n` and `m`.
program random_program(std::uint64_t seed);

/// A program that is as small as simple steps can make it while `still_fails` holds.
program shrink(program failing, const std::function<bool(const program&)>& still_fails);

/// Removes what no output needs, parameters too.
void remove_unused(module& m);

/// The target's passes, with some left out, repeated or moved. `decompose` stays, so each must still give right
/// results.
std::vector<pass> random_pipeline(std::uint64_t seed, const target& t);

/// The same program, with some of its ops in a group that the target can make one kernel, if one is found.
program with_random_group(const program& p, std::uint64_t seed, const target& t);

} // namespace ingot::fuzzer
