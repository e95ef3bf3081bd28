#include "src/onnx/opsets.hpp"

#include <ingot/error.hpp>

#include <algorithm>
#include <set>

namespace ingot::onnx {
namespace {

constexpr std::int64_t oldest_opset = 7;
/// That of ONNX 1.24. Raise it once the importers follow what a new opset changes.
constexpr std::int64_t newest_opset = 29;
constexpr std::int64_t newest_microsoft_opset = 1;

/// True for the ops that have meant the same in all opsets up to the oldest one.
bool is_ageless(const graph_node* each) {
    static const std::set<std::string_view> ops{"Constant", "Conv",    "Flatten", "Gather",    "Identity",
                                                "MatMul",   "MaxPool", "Not",     "Shape",     "Size",
                                                "Slice",    "Softmax", "Squeeze", "Transpose", "Unsqueeze"};
    return ops.contains(each->op);
}

} // namespace

void check_newest_opsets(const model& file) {
    for (const auto& [domain, version, function] : file.imported_opsets) {
        // The ops of any other domain are the file's own functions, or are refused by name.
        if (!domain.empty() && domain != "com.microsoft")
            continue;
        if (const std::int64_t newest = domain.empty() ? newest_opset : newest_microsoft_opset; version > newest)
            fail(function.empty() ? "it" : to_text("its function '", function, "'"), " uses opset ", version,
                 domain.empty() ? "" : " of " + domain, ", and the newest supported is ", newest,
                 "; export it for that opset, or use a newer Ingot");
    }
}

void check_oldest_opset(const model& file, const std::vector<const graph_node*>& nodes) {
    if (file.opset < oldest_opset && (file.opset < 1 || !std::ranges::all_of(nodes, is_ageless)))
        fail("it uses opset ", file.opset, ", and the oldest supported is ", oldest_opset,
             "; convert it with onnx.version_converter");
}

} // namespace ingot::onnx
