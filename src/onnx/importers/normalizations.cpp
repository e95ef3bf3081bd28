#include "src/onnx/node.hpp"

namespace ingot::onnx {
namespace {

using op::apply;
using enum op::pointwise_kind;

/// Softmax and LogSoftmax.
importer softmax(std::string_view name) {
    return [name](node& n) {
        instruction_ref x = n.input(0);
        const std::int64_t axis = n.integer_or("axis", n.opset() < 13 ? 1 : -1);
        if (n.opset() >= 13 || normalize_axis(axis, x->dims().size()) + 1 == x->dims().size())
            return n.add(make_op(name, {{"axis", axis}}), x);
        // These opsets take all dimensions from the axis on as one.
        instruction_ref rows = n.add(make_op("flatten", {{"axis", axis}}), x);
        return n.reshape(n.add(make_op(name, {{"axis", 1}}), rows), x->dims());
    };
}

void check_stash_type(node& n) {
    const element_type stash = element_type_of(n.integer_or("stash_type", 1));
    if (size_of(stash) > size_of(compute_type(n.input(0)->type())))
        fail("a 'stash_type' of ", stash, " is not supported for ", n.input(0)->type(), " data");
}

operation norm_of(node& n, std::string_view name) {
    check_stash_type(n);
    return make_op(name, {{"axis", n.integer_or("axis", -1)}, {"epsilon", n.real_or("epsilon", 1e-5)}});
}

instruction_ref import_layer_norm(node& n) {
    op::input_refs inputs{n.input(0), n.input(1)};
    if (n.has_input(2))
        inputs.push_back(n.input(2));
    return n.add(norm_of(n, "layer_norm"), inputs);
}

instruction_ref import_rms_norm(node& n) {
    instruction_ref x = n.input(0);
    instruction_ref scale = n.input(1);
    if (scale->type() == x->type())
        return n.add(norm_of(n, "rms_norm"), x, scale);
    // The result has the scale's type.
    instruction_ref normalized = n.convert(n.add(norm_of(n, "rms_norm"), x), scale->type());
    return apply(n, mul, normalized, n.broadcast(scale, x->dims()));
}

instruction_ref import_batch_norm(node& n) {
    if (n.flag("training_mode"))
        fail("training mode is not supported; export the model for inference");
    n.ignore("momentum");
    instruction_ref x = op::widen(n, n.input(0));
    const auto channel_values = [&](std::size_t i) { return n.convert(n.input_of_rank(i, 1), x->type()); };
    const operation spread = make_op("broadcast", {{"axis", 1}, {"out_lens", x->dims()}});

    instruction_ref variance = channel_values(4);
    variance = apply(n, add, variance, n.scalar_like(variance, n.real_or("epsilon", 1e-5)));
    instruction_ref factor = apply(n, div, channel_values(1), apply(n, sqrt, variance));
    instruction_ref y = apply(n, sub, x, n.add(spread, channel_values(3)));
    y = apply(n, mul, y, n.add(spread, factor));
    return n.convert(apply(n, add, y, n.add(spread, channel_values(2))), n.input(0)->type());
}

instruction_ref add_group_norm(node& n, const expr& groups, const op::input_refs& inputs) {
    return n.add(make_op("group_norm", {{"num_groups", groups}, {"epsilon", n.real_or("epsilon", 1e-5)}}), inputs);
}

const expr& channels_of(instruction_ref x) {
    if (x->dims().size() < 2)
        fail("the input is ", x->get_shape(), " but must have a batch and channels");
    return x->dims()[1];
}

instruction_ref import_group_norm(node& n) {
    check_stash_type(n);
    const auto groups = n.required<std::int64_t>("num_groups");
    const expr& channels = channels_of(n.input(0));
    const auto by_channel = [&](std::size_t i) {
        instruction_ref x = n.input_of_rank(i, 1);
        // Until opset 21 there is one value for each group.
        if (n.opset() >= 21 || groups < 1)
            return x;
        return n.reshape(n.broadcast(n.reshape(x, {groups, 1}), {groups, channels / groups}), {channels});
    };
    return add_group_norm(n, groups, {n.input(0), by_channel(1), by_channel(2)});
}

instruction_ref import_instance_norm(node& n) { return add_group_norm(n, channels_of(n.input(0)), n.inputs()); }

const importer_registration registered{
    {"GroupNormalization", import_group_norm}, {"InstanceNormalization", import_instance_norm},
    {"BatchNormalization", import_batch_norm}, {"LayerNormalization", import_layer_norm},
    {"LogSoftmax", softmax("logsoftmax")},     {"RMSNormalization", import_rms_norm},
    {"Softmax", softmax("softmax")},
};

} // namespace
} // namespace ingot::onnx
