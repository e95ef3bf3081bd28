#pragma once

#include "src/onnx/model.hpp"

#include <ingot/onnx.hpp>

/// Importing a model that is not a file's, as ONNX Runtime hands its graphs to a provider.
namespace ingot::onnx {

/// The program may keep the model, to import it again for other sizes.
program import_graph(model file, const onnx_options& options);

struct refusal {
    /// A position in `model::nodes`, unless the cause lies in the model as a whole.
    std::optional<std::size_t> node;
    std::string reason;
};
/// Why `import_graph` would fail, if it would. Nothing of the model is kept.
std::optional<refusal> find_refusal(model file, const onnx_options& options);

/// `op` has its domain in front, as in a `graph_node`.
bool has_importer(const std::string& op);

} // namespace ingot::onnx
