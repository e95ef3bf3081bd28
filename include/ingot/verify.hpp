#pragma once

#include <ingot/program.hpp>

/// Checks a target's results against the reference. Link `ingot::verify`.
namespace ingot {

/// A fixed bound on each floating-point element's error: the sum of the three parts.
struct tolerance {
    double atol = 0;
    /// Times the expected element's magnitude.
    double rtol = 0;
    /// Times the type's epsilon and the root mean square of the expected output.
    double epsilons = 0;
};

struct verify_options {
    compile_options compile;
    /// Without it, each element may differ by what rounding in this program can explain for that element.
    std::optional<ingot::tolerance> tolerance;
    /// Lets that bound grow beyond the size of the output itself, where it admits any value and so checks nothing.
    bool unbounded = false;
};

struct output_report {
    std::string name;
    shape type;
    /// The largest difference between two finite elements.
    double largest_error = 0;
    /// How many elements are wrong.
    std::size_t wrong = 0;
    /// What is wrong with the shape or the first wrong element; empty if the output passed.
    std::string problem;
};

struct verify_report {
    std::vector<output_report> outputs;

    bool passed() const;
};

/// Prints a line for each output.
std::ostream& operator<<(std::ostream& out, const verify_report& report);

/// Compares `actual` with what `p` gives for these inputs on `ref`, element by element.
verify_report compare_with_ref(const program& p, const parameter_map& inputs, const std::vector<argument>& actual,
                               const verify_options& options = {});

/// Compares `actual` with results from elsewhere. `p` and `inputs` give the outputs' names and the tolerance.
verify_report compare_outputs(const program& p, const parameter_map& inputs, const std::vector<argument>& actual,
                              const std::vector<argument>& expected, const verify_options& options = {});

/// Compiles `p` with guarded memory: outputs and scratch start as NaN, and a write outside a buffer is an error.
executable compile_guarded(const program& p, const target& t, compile_options options = {});

/// Runs `p` on the target with guarded memory, and compares with `ref`.
verify_report verify(const program& p, const target& t, const parameter_map& inputs,
                     const verify_options& options = {});

/// Applies the passes one by one, evaluates each stage on `ref`, and gives the position of the first pass after
/// which the results are wrong.
std::optional<std::size_t> first_wrong_pass(const program& p, const std::vector<pass>& passes,
                                            const parameter_map& inputs, const verify_options& options = {});

/// Runs an executable as a comparison needs it. Tied inputs stay as they are, and the results are the program's own
/// row-major tensors, so a sequence or an optional is several.
std::vector<argument> evaluate(const executable& exe, parameter_map inputs);

/// A program's inputs and outputs as its executable will list them: with one entry for each sequence and optional.
std::vector<tensor_info> inputs_of(const program& p);
std::vector<tensor_info> outputs_of(const program& p);

struct input_options {
    /// These are used as they are, and their shapes fix the symbols in them. A sequence must be among them, unless it
    /// is optional.
    parameter_map given;
    /// Inputs that have one value everywhere.
    std::map<std::string, double> fill;
    /// Sizes to use where their ranges and the program's checks allow. Otherwise a size that only leads its inputs'
    /// dimensions, as a batch does, is 1 and any other is 32, or the nearest that is allowed.
    symbol_values preferred_sizes;
    std::uint64_t seed = 0;
};

struct generated_inputs {
    /// The program's own tensors, so a sequence or an optional is several. An executable takes them too.
    parameter_map values;
    /// The sizes that no given input fixed.
    symbol_values chosen_sizes;
};

/// Seeded inputs that the program accepts: sizes pass its checks, indices are in range, and masks are all ones.
generated_inputs generate_inputs(const program& p, const input_options& options = {});
/// The same for an executable whose program is not at hand.
generated_inputs generate_inputs(const executable& exe, const input_options& options = {});

} // namespace ingot
