#pragma once

#include "src/onnx/files.hpp"

#include <ingot/argument.hpp>

#include <variant>

/// An ONNX file as plain data, so that only the file that decodes it needs Protobuf.
namespace ingot::onnx {

/// Decodes a tensor when it is first needed, so that one which no node reads costs nothing and cannot fail.
using lazy_tensor = std::function<literal()>;

/// In a function, stands for the call's attribute of this name.
struct attribute_reference {
    std::string name;
};

/// A size, a name or neither.
struct dimension {
    std::optional<std::int64_t> size;
    std::string name;
};

/// What the file declares of an input, or of any other value.
struct graph_input {
    std::string name;
    /// ONNX's number for the element type; 0 if the file gives none, or the value holds anything but tensors.
    std::int64_t type = 0;
    /// For a sequence, those of its tensors.
    std::optional<std::vector<dimension>> dims;
    bool sequence = false;
    bool optional = false;
};

struct graph;
using graph_ref = std::shared_ptr<const graph>;

/// `std::monostate` stands for the kinds that no importer reads.
using attribute_value =
    std::variant<std::monostate, std::int64_t, double, std::string, lazy_tensor, std::vector<std::int64_t>,
                 std::vector<double>, attribute_reference, graph_ref, graph_input>;
using attribute_map = std::map<std::string, attribute_value, std::less<>>;

struct graph_node {
    /// Its name in the file, or else its first output's.
    std::string name;
    /// With its domain in front, unless that is the default one.
    std::string op;
    /// An optional input or output that is left out has an empty name.
    std::vector<std::string> inputs;
    std::vector<std::string> outputs;
    attribute_map attributes;
    /// The values from around it that its subgraphs read.
    std::vector<std::string> captures;
};

struct graph {
    /// With the file's own functions inlined.
    std::vector<graph_node> nodes;
    std::map<std::string, lazy_tensor> initializers;
    /// Without those that are initialisers.
    std::vector<graph_input> inputs;
    std::vector<std::string> outputs;
    /// Only hints.
    std::vector<graph_input> declared_outputs;
};

struct imported_opset {
    /// Empty for the default one.
    std::string domain;
    std::int64_t version = 0;
    /// Empty if the model itself imports it.
    std::string function;
};

struct model : graph {
    /// Of the default domain; 0 if the file does not use it.
    std::int64_t opset = 0;
    std::vector<imported_opset> imported_opsets;
    std::map<std::string, std::string> metadata;
};

bool is_default_domain(const std::string& domain);
/// As `graph_node` has it.
std::string op_name(const std::string& domain, const std::string& name, const std::string& overload);

/// The result does not refer to `source`.
model decode_model(const byte_source& source, const std::shared_ptr<external_files>& files);
literal decode_tensor(const byte_source& source, const std::shared_ptr<external_files>& files);

/// A tensor of bytes that lie as its `raw_data` would. It may refer to them.
argument view_raw_data(const shape& s, std::string_view bytes);

/// The element type that has this number in ONNX. An error names one that is not supported.
element_type element_type_of(std::int64_t number);
/// The reverse, or 0 for a type that ONNX lacks.
int number_of(element_type type);

} // namespace ingot::onnx
