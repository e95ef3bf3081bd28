#include "src/onnx/node.hpp"

namespace ingot::onnx {
namespace {

instruction_ref add_loss(node& n, std::string_view name) {
    op::input_refs inputs{n.input(0), n.input(1)};
    if (n.has_input(2))
        inputs.push_back(n.input(2));
    integer_list ignored;
    if (const auto index = n.find<std::int64_t>("ignore_index"))
        ignored.push_back(*index);
    const std::string reduction = n.find<std::string>("reduction").value_or("mean");
    return n.add(make_op(name, {{"reduction", reduction}, {"ignore_index", ignored}}), inputs);
}

outputs import_cross_entropy(node& n) {
    op::input_refs results{add_loss(n, "cross_entropy")};
    if (n.output_count() > 1)
        results.push_back(n.add(make_op("logsoftmax", {{"axis", 1}}), n.input(0)));
    return results;
}

const importer_registration registered{{"NegativeLogLikelihoodLoss", [](node& n) { return add_loss(n, "nll_loss"); }},
                                       {"SoftmaxCrossEntropyLoss", import_cross_entropy}};

} // namespace
} // namespace ingot::onnx
