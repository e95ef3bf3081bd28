#pragma once

#include <ingot/program.hpp>

namespace ingot::driver {

/// A tensor that a node of the model computes.
struct node_value {
    /// The ONNX node. An instruction that comes from none is called by its op and its position, as in `mul_7`.
    std::string node;
    /// The last of the ops that the node became.
    std::string op;
    /// Its position among the program's outputs.
    std::size_t output = 0;
    /// The values that the node reads, as positions in the same list, and the inputs of the program that it reads.
    std::vector<std::size_t> sources;
    std::vector<std::string> parameters;
};

using node_filter = std::function<bool(const std::string& node, instruction_ref result)>;
using stored_types = std::map<std::string, element_type>;

/// The nodes whose results pass from kernel to kernel in 16 bits. An output that is added in float32 would be spared
/// that rounding, and hide an overflow.
stored_types narrow_results(const program& p, const target& t, const compile_options& settings);

/// Appends to the program's outputs the results of the nodes that `wanted` accepts, and lists them in order.
std::vector<node_value> expose_nodes(program& p, const node_filter& wanted, const stored_types& narrow = {});

/// The same for the nodes that match a glob, by their names or those of their `values`. Each glob must match.
void add_dumped_values(program& p, const std::vector<std::string>& globs,
                       const std::multimap<std::string, std::string>& values, const stored_types& narrow);

} // namespace ingot::driver
