#include "src/onnx/term.hpp"
#include "src/ops/shape_rules.hpp"

namespace ingot::onnx {
namespace {

/// Softmax and its like, from what they do along one axis.
importer along_rows(const std::function<term(node&, const term&, std::int64_t)>& function) {
    return [function](node& n) {
        const term x = input_term(n, 0);
        const std::int64_t axis = n.integer_or("axis", n.opset() < 13 ? 1 : -1);
        if (n.opset() >= 13 || normalize_axis(axis, x.dims().size()) + 1 == x.dims().size())
            return function(n, x, axis);
        // These opsets take all dimensions from the axis on as one.
        return function(n, x.then(make_op("flatten", {{"axis", axis}})), 1).reshaped(x.dims());
    };
}

importer softmax(std::string_view name) {
    return along_rows(
        [name](node&, const term& x, std::int64_t axis) { return x.then(make_op(name, {{"axis", axis}})); });
}

term hardmax(node& n, const term& x, std::int64_t axis) {
    const term places{n, op::positions_along(n, x.dims(), normalize_axis(axis, x.dims().size()))};
    return equal(places, x.then(make_op("argmax", {{"axis", axis}}))).to(x.type());
}

/// Exporters write 0 for the default.
element_type stash_type(node& n) {
    const std::int64_t number = n.integer_or("stash_type", 0);
    return number == 0 ? float_type : element_type_of(number);
}

/// Adds a norm, which gives the type of its first input. Norms compute in float32 at least, whatever the stash type.
instruction_ref add_stashing(node& n, const operation& norm, op::input_refs inputs) {
    const element_type type = inputs.front()->type();
    if (stash_type(n) == double_type && is_float(type))
        for (instruction_ref& input : inputs)
            input = n.convert(input, double_type);
    return n.convert(n.add(norm, inputs), type);
}

operation norm_of(node& n, std::string_view name) {
    return make_op(name, {{"axis", n.integer_or("axis", -1)}, {"epsilon", n.real_or("epsilon", 1e-5)}});
}

term mean_of(const term& x, const integer_list& axes) { return x.then(make_op("reduce_mean", {{"axes", axes}})); }

outputs import_layer_norm(node& n) {
    op::input_refs inputs{n.input(0), n.input(1)};
    if (n.has_input(2))
        inputs.push_back(n.input(2));
    instruction_ref y = add_stashing(n, norm_of(n, "layer_norm"), inputs);
    if (n.output_count() == 1)
        return y;

    const element_type stash = stash_type(n);
    const term x = stash == double_type ? real_input(n, 0).to(stash) : real_input(n, 0);
    const std::size_t rank = x.dims().size();
    const integer_list axes = op::axes_between(normalize_axis(n.integer_or("axis", -1), rank), rank);
    const term mean = mean_of(x, axes);
    const term deviation = x - mean;
    const term inverse = term::call("rsqrt", {mean_of(deviation * deviation, axes) + n.real_or("epsilon", 1e-5)});
    return op::input_refs{y, mean.to(stash).get(), inverse.to(stash).get()};
}

instruction_ref import_rms_norm(node& n) {
    instruction_ref x = n.input(0);
    instruction_ref scale = n.input(1);
    if (scale->type() == x->type())
        return add_stashing(n, norm_of(n, "rms_norm"), {x, scale});
    // The result has the scale's type.
    instruction_ref normalized = n.convert(add_stashing(n, norm_of(n, "rms_norm"), {x}), scale->type());
    return op::apply(n, op::pointwise_kind::mul, normalized, n.broadcast(scale, x->dims()));
}

/// In training it takes the batch's own statistics, and also gives the running ones.
outputs import_batch_norm(node& n) {
    const term x = real_input(n, 0);
    const std::size_t rank = x.dims().size();
    const bool spatial = n.flag("spatial", true);
    const auto given = [&](std::size_t i) {
        return term{n, spatial ? n.input_of_rank(i, 1) : n.input(i)}.to(x.type());
    };
    const operation spread = make_op("broadcast", {{"axis", rank == 1 ? 0 : 1}, {"out_lens", x.dims()}});
    const auto normalized = [&](const term& mean, const term& variance) {
        const term factor = given(1) / sqrt(variance + n.real_or("epsilon", 1e-5));
        return ((x - mean.then(spread)) * factor.then(spread) + given(2).then(spread)).to(n.input(0)->type()).get();
    };
    const double momentum = n.real_or("momentum", 0.9);
    if (n.opset() >= 14 ? !n.flag("training_mode") : n.output_count() == 1)
        return normalized(given(3), given(4));

    const integer_list axes =
        op::join(integer_list{0}, op::axes_between(spatial ? std::min<std::size_t>(2, rank) : rank, rank));
    const term deviation = x - mean_of(x, axes);
    const term mean = mean_of(x, axes).reshaped(n.input(3)->dims());
    const term variance = mean_of(deviation * deviation, axes).reshaped(n.input(4)->dims());
    const auto running = [&](std::size_t i, const term& latest) {
        return (given(i) * momentum + latest * (1 - momentum)).to(n.input(i)->type()).get();
    };
    return op::input_refs{normalized(mean, variance), running(3, mean), running(4, variance)};
}

term import_mean_variance_norm(node& n) {
    const integer_list axes = n.find<integer_list>("axes").value_or(integer_list{0, 2, 3});
    const term x = real_input(n, 0);
    const term deviation = x - mean_of(x, axes);
    return (deviation / (sqrt(mean_of(deviation * deviation, axes)) + n.real_or("epsilon", 1e-9)))
        .to(n.input(0)->type());
}

term import_lp_norm(node& n) {
    const std::int64_t p = n.integer_or("p", 2);
    if (p != 1 && p != 2)
        fail("'p' is ", p, " but must be 1 or 2");
    const integer_list axes{n.integer_or("axis", -1)};
    const term x = real_input(n, 0);
    const term norm = p == 1 ? abs(x).sum(axes) : sqrt((x * x).sum(axes));
    return where(equal(norm, 0), 0, x / norm).to(n.input(0)->type());
}

/// The channels are pooled as if they were the rows of an image.
instruction_ref import_lrn(node& n) {
    return n.add(make_op("lrn", {{"size", n.required<std::int64_t>("size")},
                                 {"alpha", n.real_or("alpha", 1e-4)},
                                 {"beta", n.real_or("beta", 0.75)},
                                 {"bias", n.real_or("bias", 1)}}),
                 n.input(0));
}

operation group_norm_of(node& n, const expr& groups) {
    return make_op("group_norm", {{"num_groups", groups}, {"epsilon", n.real_or("epsilon", 1e-5)}});
}

const expr& channels_of(instruction_ref x) {
    if (x->dims().size() < 2)
        fail("the input is ", x->get_shape(), " but must have a batch and channels");
    return x->dims()[1];
}

instruction_ref import_group_norm(node& n) {
    const auto groups = n.required<std::int64_t>("num_groups");
    const expr& channels = channels_of(n.input(0));
    const auto by_channel = [&](std::size_t i) {
        instruction_ref x = n.input_of_rank(i, 1);
        // Until opset 21 there is one value for each group.
        if (n.opset() >= 21 || groups < 1)
            return x;
        return n.reshape(n.broadcast(n.reshape(x, {groups, 1}), {groups, channels / groups}), {channels});
    };
    return add_stashing(n, group_norm_of(n, groups), {n.input(0), by_channel(1), by_channel(2)});
}

instruction_ref import_instance_norm(node& n) { return n.add(group_norm_of(n, channels_of(n.input(0))), n.inputs()); }

const importer_registration registered{
    {"BatchNormalization", import_batch_norm},
    {"GroupNormalization", import_group_norm},
    {"Hardmax", along_rows(hardmax)},
    {"InstanceNormalization", import_instance_norm},
    {"LRN", import_lrn},
    {"LayerNormalization", import_layer_norm},
    {"LogSoftmax", softmax("logsoftmax")},
    {"LpNormalization", import_lp_norm},
    {"MeanVarianceNormalization", import_mean_variance_norm},
    {"RMSNormalization", import_rms_norm},
    {"SimplifiedLayerNormalization", import_rms_norm},
    {"Softmax", softmax("softmax")},
};

} // namespace
} // namespace ingot::onnx
