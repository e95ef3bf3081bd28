#pragma once

#include <ingot/options.hpp>

#include <algorithm>

namespace ingot::driver {

enum class output_form : std::uint8_t { text, graphviz, cpp, python, netron };

/// The command line, for all commands.
struct options {
    std::string model;
    /// The long names of all flags that were given.
    std::vector<std::string> flags;
    /// Those of --output-names, which join the import's `outputs` once MODEL is known not to be one.
    std::vector<std::string> output_names;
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
    /// Changes to the program as it is read, in this order.
    std::size_t trim = 0;
    std::size_t trim_size = 0;
    bool replace_literals = false;
    std::vector<std::string> passes;

    // op
    std::string op_name;

    // read
    bool optimize = false;
    output_form form = output_form::text;
    bool full = false;

    // compile
    std::vector<std::string> emit;
    // read, compile
    std::string output;
    bool binary = false;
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
    std::optional<double> rms_tolerance;
    bool per_instruction = false;
    bool reduce = false;
    bool bisect = false;
    bool per_node = false;

    // time, perf
    std::size_t iterations = 100;
    std::string trace;
    std::string page;
    /// GB/s and TFLOP/s, if they are not to be measured.
    std::vector<double> roofline;

    bool has(std::string_view flag) const { return std::ranges::find(flags, flag) != flags.end(); }
};

} // namespace ingot::driver
