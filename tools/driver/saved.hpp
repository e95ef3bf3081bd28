#pragma once

#include "options.hpp"
#include "report.hpp"

#include <ingot/verify.hpp>

/// What the commands do differently when MODEL is a saved executable.
namespace ingot::driver {

bool is_saved(const std::string& path);

/// Loads MODEL, and says in `r` which target it is for. Flags that only a compile could heed are errors.
executable load_saved(const options& given, report& r);

/// The sizes that --dim-param and --input-dim ask of generated inputs.
symbol_values sizes_asked_of(const executable& exe, const options& given);
/// An error if the inputs do not have those sizes.
void expect_sizes_asked(const executable& exe, const options& given, const parameter_map& inputs);

/// The program that `verify` compares with: --source. Test data needs only a program with the same names for its
/// inputs and outputs, and a fixed tolerance, which goes into `settings` if they have none.
program source_of(const executable& exe, const options& given, verify_options& settings);

} // namespace ingot::driver
