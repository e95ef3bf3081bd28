// ONNX Runtime's ops on 8-bit tensors. Each is a float op between dequantising and quantising, which fusion joins.

#include "src/onnx/term.hpp"

#include <algorithm>

namespace ingot::onnx {
namespace {

/// Inputs `scale` and, if the node has it, `zero` after `x`. A list of them runs along the last dimension.
op::input_refs with_scale(node& n, instruction_ref x, std::size_t scale, std::size_t zero) {
    op::input_refs inputs{x, n.input(scale)};
    if (n.has_input(zero))
        inputs.push_back(n.input(zero));
    for (instruction_ref& each : std::span{inputs}.subspan(1))
        if (each->get_shape().element_count() == 1)
            each = n.reshape(each, {});
    return inputs;
}

instruction_ref dequantized(node& n, std::size_t codes, std::size_t scale, std::size_t zero) {
    return n.add(make_op("dequantizelinear"), with_scale(n, n.input(codes), scale, zero));
}

/// For the usual order of inputs: the codes, their scale, their zero point.
instruction_ref dequantized(node& n, std::size_t codes) { return dequantized(n, codes, codes + 1, codes + 2); }

/// With the scale that is input `scale` and the zero point after it, in the type of input `like`.
instruction_ref quantized(node& n, instruction_ref y, std::size_t scale, std::size_t like = 0) {
    return n.add(make_op("quantizelinear", {{"out_type", n.input(like)->type()}}), with_scale(n, y, scale, scale + 1));
}

instruction_ref first_output(node& n, std::string_view op, const op::input_refs& inputs, std::int64_t opset = 13) {
    return n.import_as(op, inputs, opset).values.front();
}

importer unary(std::string_view op) {
    return [op](node& n) { return quantized(n, first_output(n, op, {dequantized(n, 0)}), 3); };
}

importer binary(std::string_view op) {
    return [op](node& n) { return quantized(n, first_output(n, op, {dequantized(n, 0), dequantized(n, 3)}), 6); };
}

importer pooling(std::string_view op) {
    return [op](node& n) {
        integer_list to_last = identity_permutation(n.input(0)->dims().size());
        integer_list to_second = to_last;
        if (n.flag("channels_last") && to_last.size() > 2) {
            std::rotate(to_last.begin() + 1, to_last.begin() + 2, to_last.end());
            std::rotate(to_second.begin() + 1, to_second.end() - 1, to_second.end());
        }
        instruction_ref pooled = first_output(n, op, {n.transpose(dequantized(n, 0), to_second)});
        return quantized(n, n.transpose(pooled, to_last), 3);
    };
}

instruction_ref import_softmax(node& n) {
    const auto opset = n.required<std::int64_t>("opset");
    instruction_ref x = dequantized(n, 0);
    // The default axis is the last in every opset.
    const bool has_axis = n.find<std::int64_t>("axis").has_value();
    return quantized(n, first_output(n, "Softmax", {x}, has_axis ? opset : 13), 3);
}

instruction_ref import_where(node& n) {
    return quantized(n, first_output(n, "Where", {n.input(0), dequantized(n, 1), dequantized(n, 4)}), 7, 1);
}

instruction_ref import_concat(node& n) {
    op::input_refs parts;
    for (std::size_t i = 2; i < n.input_count(); i += 3)
        parts.push_back(dequantized(n, i));
    return quantized(n, first_output(n, "Concat", parts), 0, 2);
}

instruction_ref optional_input(node& n, std::size_t i) { return n.has_input(i) ? n.input(i) : nullptr; }

outputs import_embed_layer_norm(node& n) {
    op::input_refs inputs{n.input(0), optional_input(n, 1)};
    for (std::size_t i = 2; i < 7; ++i)
        inputs.push_back(n.has_input(i) ? dequantized(n, i, i + 6, i + 11) : nullptr);
    inputs.push_back(optional_input(n, 7));
    return n.import_as("com.microsoft.EmbedLayerNormalization", inputs, n.opset());
}

/// The weights are [directions, inputs, 4 * hidden]. ONNX Runtime also quantises the activations; this does not.
outputs import_lstm(node& n) {
    const auto weights = [&](std::size_t codes, std::size_t scale) {
        op::input_refs inputs{n.input_of_rank(codes, 3), n.input(scale), n.input(scale + 1)};
        for (instruction_ref& each : std::span{inputs}.subspan(1))
            each = n.reshape(each, {inputs[0]->dims()[0], 1, each->dims().size() == 2 ? each->dims()[1] : 1});
        return n.transpose(n.add(make_op("dequantizelinear"), inputs), {0, 2, 1});
    };
    op::input_refs inputs{n.input(0), weights(1, 8), weights(2, 10)};
    for (std::size_t i = 3; i < 8; ++i)
        inputs.push_back(optional_input(n, i));
    return n.import_as("LSTM", inputs, 13);
}

const importer_registration registered{
    {"com.microsoft.DynamicQuantizeLSTM", import_lstm},
    {"com.microsoft.QEmbedLayerNormalization", import_embed_layer_norm},
    {"com.microsoft.QLinearAdd", binary("Add")},
    {"com.microsoft.QLinearAveragePool", pooling("AveragePool")},
    {"com.microsoft.QLinearConcat", import_concat},
    {"com.microsoft.QLinearGlobalAveragePool", pooling("GlobalAveragePool")},
    {"com.microsoft.QLinearLeakyRelu", unary("LeakyRelu")},
    {"com.microsoft.QLinearMul", binary("Mul")},
    {"com.microsoft.QLinearReduceMean", unary("ReduceMean")},
    {"com.microsoft.QLinearSigmoid", unary("Sigmoid")},
    {"com.microsoft.QLinearSoftmax", import_softmax},
    {"com.microsoft.QLinearWhere", import_where},
};

} // namespace
} // namespace ingot::onnx
