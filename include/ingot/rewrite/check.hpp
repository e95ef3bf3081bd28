#pragma once

#include <ingot/pass.hpp>
#include <ingot/verify.hpp>

/// Tests of a pass, by the text form of a program before and after it. A failure is an `error` that says what differs.
/// Link `ingot::verify`.
namespace ingot {

struct check_options {
    /// For a rewrite that approximates. Without it, each element may differ by what rounding can explain.
    std::optional<ingot::tolerance> tolerance;
    /// Inputs to use in place of generated ones.
    parameter_map inputs;
};

/// The passes must turn `before` into `after`, and both must give the same results on `ref`, at a few sizes. Labels do
/// not count, nor does the order of instructions, unless that is all in which the two texts differ.
void check_pass(const std::vector<pass>& passes, std::string_view before, std::string_view after,
                const check_options& options = {});
void check_pass(const pass& p, std::string_view before, std::string_view after, const check_options& options = {});

/// The passes must change nothing.
void check_pass_leaves(const std::vector<pass>& passes, std::string_view text);
void check_pass_leaves(const pass& p, std::string_view text);

} // namespace ingot
