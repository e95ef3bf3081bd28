#pragma once

#include <ingot/options.hpp>

namespace ingot::driver {

/// The command line, for all commands.
struct options {
    std::string model;
    /// The long names of all flags that were given.
    std::vector<std::string> flags;
    /// Empty if the driver is to choose.
    std::string target;
    onnx_options reading;
    /// Without the samples, which can be read only once the model's inputs are known.
    compile_options compiling;
    /// By the name of their option.
    std::map<std::string_view, std::string> sample_folders;
    std::vector<std::string> fill0;
    std::vector<std::string> fill1;
    bool json = false;
    std::vector<std::string> disabled_passes;
    /// A glob.
    std::optional<std::string> traced_passes;
    bool time_passes = false;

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
