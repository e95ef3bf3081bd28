#pragma once

#include "options.hpp"
#include "report.hpp"

#include <ingot/program.hpp>

/// The steps that the commands share.
namespace ingot::driver {

/// Reads an ONNX file or the text form, with the sizes and the changes that the options give.
program load_model(const options& given);

/// A target that is asked for must exist, even where the command has no use for it.
void check_target(const options& given);
/// Says in `r` which target it is.
target choose_target(const options& given, report& r);

/// Reads the samples for `p`, and shows progress if standard error is a terminal.
compile_options compile_options_of(const program& p, const options& given);

/// Also shows the progress of calibration, if `settings` show any.
executable compile_with_progress(const program& p, const target& t, const compile_options& settings);

/// Reads a `.pb` or `.npy` file. The latter may need `wanted` to tell its type.
argument read_tensor(const std::string& path, element_type wanted);

/// Reads the inputs that are given as files, generates the others, and says in `r` which sizes it chose for them.
parameter_map make_inputs(const program& p, const options& given, report& r);

/// MODEL, compiled or loaded, with its inputs.
struct prepared_call {
    executable exe;
    parameter_map inputs;
};
prepared_call prepare_call(const options& given, report& r);

/// A kernel's ops for people: each once, with its count, and without the broadcasts.
std::string summarize_ops(const kernel_info& kernel);

/// The columns that describe a tensor, and their cells.
std::vector<label> tensor_columns(const std::string& heading, const std::vector<label>& more = {});
std::vector<cell> tensor_cells(const std::string& name, const shape& s, const std::vector<cell>& more = {});

} // namespace ingot::driver
