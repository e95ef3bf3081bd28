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
    bool any_sizes = false;
    /// OUTPUT=INPUT
    std::vector<std::string> ties;
    std::vector<std::string> fill0;
    std::vector<std::string> fill1;
    element_type precision = float_type;
    /// `int8`, `fp8`, `int4-weights`, or empty.
    std::string quantize;
    std::string calibration_data;
    std::optional<std::int64_t> weight_group_size;
    std::vector<std::string> keep_fp32;
    bool json = false;
    bool tf32 = false;
    bool exhaustive_tune = false;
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

    // run
    std::vector<std::string> dump;

    // verify
    std::string against = "ref";
    std::string test_data;
    std::string source;
    std::optional<double> atol;
    std::optional<double> rtol;
    bool bisect = false;
    bool per_node = false;

    // perf
    std::size_t iterations = 100;
    std::string trace;
    std::string page;
    /// GB/s and TFLOP/s, if they are not to be measured.
    std::vector<double> roofline;
};

} // namespace ingot::driver
