#pragma once

#include <ingot/verify_program.hpp>

namespace ingot::verification {

/// Which of the registered cases to run.
struct selection {
    /// Names, sections, or glob patterns for either. All cases if there are none.
    std::vector<std::string> names;
    /// If it is not empty, only the programs that use this op.
    std::string op;
    /// If it is not 0, only so many of those, picked by the seed.
    std::size_t sample = 0;
    std::uint64_t seed = 0;
};

/// Sorted by name. An error if a name or the op matches nothing.
std::vector<verify_case> select_cases(const selection& wanted);

/// With the case's own pipeline for that target, if it has one.
compile_options compile_options_of(const verify_case& each, const target& t);

struct run_settings {
    std::string target;
    bool compile_only = false;
    bool perf = false;
    std::size_t jobs = 1;
    std::vector<std::string> disabled_passes;
};

/// Prints a line for each case and a summary, and returns the exit status.
int run_cases(const std::vector<verify_case>& cases, const run_settings& settings);

} // namespace ingot::verification
