#pragma once

#include <ingot/program.hpp>

#include <variant>

namespace ingot {

/// What is known of a named dimension: its size, or the range of its sizes.
using dim_param = std::variant<std::int64_t, interval>;

struct onnx_options {
    /// Fixes all dimensions of an input. A named dimension that this fixes is fixed in the other inputs too.
    std::map<std::string, std::vector<std::int64_t>> map_input_dims;
    /// Fixes or bounds dimensions by their names in the file. Sizes that are not given stay symbolic.
    std::map<std::string, dim_param> dim_params;
    /// The values to return in place of the graph's outputs. Nodes and inputs that they do not need are left out.
    std::vector<std::string> outputs;
    /// Makes an input of integers a constant with these elements. One that gives an axis then needs no compile at the
    /// call.
    std::map<std::string, std::vector<std::int64_t>> input_values;
    /// Assumes nothing of the inputs' sizes: not that those of one name are equal, nor that a Squeeze with no axes
    /// meets no 1. That may cost speed, but no call then needs another compile, which a saved executable cannot do.
    bool any_sizes = false;
    /// Gives each dimension of an input a range, even where the file has a size.
    std::map<std::string, std::vector<interval>> map_dyn_input_dims;
    /// Unless it is 0, the size of every dimension that the file and the options above leave open.
    std::int64_t default_dim_value = 0;
    /// Or else their range.
    interval default_dyn_dim_value{0, expr::largest_size};
};

/// Reads an ONNX model. Its external data, if any, must lie in or below the model's folder.
/// The program does not depend on the files afterwards.
program parse_onnx(const std::string& path, const onnx_options& options = {});

/// Reads a model from the bytes of an ONNX file, which cannot refer to external data. The bytes are copied.
program parse_onnx_buffer(std::string_view bytes, const onnx_options& options = {});

/// Reads a file that holds one ONNX TensorProto, as the `.pb` files of ONNX's test data do.
argument read_onnx_tensor(const std::string& path);
/// Also adds the file and its external data to `sources`.
argument read_onnx_tensor(const std::string& path, std::vector<source_file>& sources);

/// From the name of each node of a model's graph, which instructions have as their origin, to those of its outputs.
std::multimap<std::string, std::string> onnx_node_outputs(const std::string& path);

/// The ONNX ops that can be imported, sorted.
std::vector<std::string> onnx_op_names();

} // namespace ingot
