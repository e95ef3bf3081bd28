#pragma once

#include <ingot/element_type.hpp>
#include <ingot/expr.hpp>

namespace ingot::driver {

/// The command line, for all commands.
struct options {
    std::string model;
    /// The long names of all flags that were given.
    std::vector<std::string> flags;
    /// Empty if the driver is to choose.
    std::string target;
    std::map<std::string, std::vector<std::int64_t>> input_dims;
    std::map<std::string, interval> dim_params;
    std::map<std::string, std::vector<std::int64_t>> input_values;
    /// OUTPUT=INPUT
    std::vector<std::string> ties;
    std::vector<std::string> fill0;
    std::vector<std::string> fill1;
    element_type precision = float_type;
    bool json = false;
    bool no_cache = false;

    // read
    bool optimize = false;
    std::vector<std::string> passes;
    bool graphviz = false;
    bool full = false;

    // compile
    std::vector<std::string> emit;
    std::string output;
    // compile, run
    std::string output_dir;
    // run, verify, perf: NAME=FILE
    std::vector<std::string> inputs;

    // verify
    std::string against = "ref";
    std::string test_data;
    std::string source;
    std::optional<double> atol;
    std::optional<double> rtol;
    bool bisect = false;

    // perf
    std::size_t iterations = 100;
    std::string trace;
};

} // namespace ingot::driver
