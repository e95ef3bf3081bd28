// The fused ops that ONNX Runtime's optimiser leaves in a model. They are taken apart, and fused again like any others.

#include "src/onnx/importers/products.hpp"

#include <algorithm>

namespace ingot::onnx {
namespace {

/// Adds input `i`, if the node has it.
term plus_input(node& n, const term& x, std::size_t i) {
    return n.has_input(i) ? x + input_term(n, i).to(x.type()).broadcast(x.dims()) : x;
}

importer biased_gelu(bool approximate) {
    return [approximate](node& n) {
        const term x = plus_input(n, real_input(n, 0), 1);
        return x.then(make_op("gelu", {{"approximate", approximate}})).to(n.input(0)->type());
    };
}

/// Along the last axis, with input `scale`.
term normalized(node& n, std::string_view name, const term& x, std::size_t scale) {
    const operation norm = make_op(name, {{"axis", -1}, {"epsilon", n.real_or("epsilon", 1e-12)}});
    return {n, n.add(norm, x.get(), input_term(n, scale).to(x.type()).get())};
}

/// The inputs are x, skip, scale, a shift if it is `centered`, and a bias. The last output is the sum.
importer skip_norm(bool centered) {
    return [centered](node& n) {
        const element_type type = n.input(0)->type();
        const term x = real_input(n, 0);
        const term sum = plus_input(n, x + real_input(n, 1).broadcast(x.dims()), centered ? 4 : 3);
        const term y = normalized(n, centered ? "layer_norm" : "rms_norm", sum, 2);
        op::input_refs results{(centered ? plus_input(n, y, 3) : y).to(type).get(), nullptr, nullptr,
                               sum.to(type).get()};
        if (n.output_count() > 1) {
            const operation mean = make_op("reduce_mean", {{"axes", {-1}}});
            const term deviation = centered ? sum - sum.then(mean) : sum;
            const term variance = (deviation * deviation).then(mean) + n.real_or("epsilon", 1e-12);
            results[1] = centered ? sum.then(mean).to(float_type).get() : nullptr;
            results[2] = term::call("rsqrt", {variance}).to(float_type).get();
        }
        return results;
    };
}

outputs import_embed_layer_norm(node& n) {
    // Whichever kind it is, the second output is the number of tokens that the mask keeps.
    n.ignore("mask_index_type");
    const term ids{n, n.input_of_rank(0, 2)};
    const element_type type = n.input(2)->type();
    const auto rows = [&](std::size_t table, const term& index) {
        return term{n, n.input_of_rank(table, 2)}.gather(0, index).to(compute_type(type));
    };
    term sum = rows(2, ids) + rows(3, n.has_input(8) ? input_term(n, 8) : positions(n, ids.dims()[1]));
    if (n.has_input(1))
        sum = sum + rows(4, input_term(n, 1));
    const term y = plus_input(n, normalized(n, "layer_norm", sum, 5), 6);
    const term kept = n.has_input(7) ? equal(input_term(n, 7), 1).to(int32_type).sum({1}).reshaped({ids.dims()[0]})
                                     : term{n, n.scalar(int32_type, 0)}.broadcast({ids.dims()[0]});
    return op::input_refs{y.to(type).get(), kept.get(), sum.to(type).get()};
}

term import_fused_matmul(node& n) {
    const auto matrix = [&](std::size_t i, std::string_view transposed, std::string_view batch_moved) {
        instruction_ref x = n.input(i);
        integer_list order = identity_permutation(x->dims().size());
        if (n.flag(batch_moved) && order.size() > 2)
            std::rotate(order.begin(), order.begin() + 1, order.end() - 1);
        x = n.transpose(x, order);
        return n.flag(transposed) ? transposed_matrices(n, x) : x;
    };
    instruction_ref left = matrix(0, "transA", "transBatchA");
    const term y = matmul(n, left, matrix(1, "transB", "transBatchB"));
    const double alpha = n.real_or("alpha", 1);
    return alpha == 1 ? y : (y.to(compute_type(y.type())) * alpha).to(y.type());
}

term import_fused_conv(node& n) {
    const term y = plus_input(n, with_bias(n, convolve(n, n.input(0), n.input(1)), 2), 3);
    const std::string kind =
        n.choice("activation", {"", "Relu", "Tanh", "Sigmoid", "LeakyRelu", "Clip", "HardSigmoid", "HardSwish"});
    const auto given = n.find<std::vector<double>>("activation_params").value_or(std::vector<double>{});
    const auto parameter = [&](std::size_t i) {
        if (i >= given.size())
            fail("'activation_params' has too few values for ", kind);
        return given[i];
    };
    if (kind == "LeakyRelu")
        return y.then(make_op("leaky_relu", {{"alpha", parameter(0)}}));
    if (kind == "Clip")
        return clamp(y, parameter(0), parameter(1));
    if (kind == "HardSigmoid")
        return clamp(y.to(compute_type(y.type())) * parameter(0) + parameter(1), 0, 1).to(y.type());
    if (kind == "HardSwish")
        return {n, n.import_as(kind, {y.get()}, n.opset()).values.front()};
    return kind.empty() ? y : y.then(make_op(kind == "Relu" ? "relu" : kind == "Tanh" ? "tanh" : "sigmoid"));
}

term import_fused_gemm(node& n) {
    const term y{n, importers().at("Gemm")(n).values.at(0)};
    const auto kind = n.required<std::string>("activation");
    // An activation reads only the parameters that it has.
    for (const char* parameter : {"activation_alpha", "activation_beta", "activation_gamma"})
        n.ignore(parameter);
    const term x = y.to(compute_type(y.type()));
    const auto alpha = [&](double usual) { return n.real_or("activation_alpha", usual); };
    const auto softplus = [](const term& z) { return max(z, 0) + term::call("log1p", {exp(-abs(z))}); };
    const auto beta = [&](double usual) { return n.real_or("activation_beta", usual); };
    if (kind == "HardSigmoid")
        return clamp(x * alpha(0.2) + beta(0.5), 0, 1).to(y.type());
    if (kind == "LeakyRelu")
        return y.then(make_op("leaky_relu", {{"alpha", alpha(0.01)}}));
    if (kind == "Elu")
        return where(x < 0, term::call("expm1", {x}) * alpha(1), x).to(y.type());
    if (kind == "Selu")
        return (where(x < 0, term::call("expm1", {x}) * alpha(1.67326319), x) *
                n.real_or("activation_gamma", 1.05070102))
            .to(y.type());
    if (kind == "ThresholdedRelu")
        return where(x > alpha(1), x, 0).to(y.type());
    if (kind == "Softplus")
        return softplus(x).to(y.type());
    if (kind == "ParametricSoftplus")
        return (softplus(x * beta(1)) * alpha(1)).to(y.type());
    if (kind == "ScaledTanh")
        return (tanh(x * beta(1)) * alpha(1)).to(y.type());
    if (kind == "Celu")
        return where(x < 0, term::call("expm1", {x / alpha(1)}) * alpha(1), x).to(y.type());
    if (kind == "Softsign")
        return (x / (abs(x) + 1)).to(y.type());
    if (kind != "Relu" && kind != "Tanh" && kind != "Sigmoid")
        refuse("the activation '", kind, "' is not supported");
    return y.then(make_op(kind == "Relu" ? "relu" : kind == "Tanh" ? "tanh" : "sigmoid"));
}

term import_gemm_fast_gelu(node& n) {
    const term y = matmul(n, n.input(0), n.input(1));
    return plus_input(n, y.to(compute_type(y.type())), 2).then(make_op("gelu", {{"approximate", true}})).to(y.type());
}

/// The second half of the last dimension gates the first.
term import_bias_split_gelu(node& n) {
    const expr half = n.input_of_rank(0, 3)->dims()[2] / 2;
    const term x = plus_input(n, real_input(n, 0), 1);
    return (x.slice(2, 0, half) * x.slice(2, half, x.dims()[2]).then(make_op("gelu"))).to(n.input(0)->type());
}

/// GroupNorm, and SkipGroupNorm, which first adds inputs 3 and 4 and also gives that sum.
outputs import_image_group_norm(node& n) {
    const element_type type = n.input_of_rank(0, 4)->type();
    const bool channels_last = n.flag("channels_last", true);
    term x = real_input(n, 0);
    if (n.has_input(3)) {
        const term skip = real_input(n, 3);
        const bool is_per_channel = skip.dims().size() == 2;
        x = plus_input(n, x + (is_per_channel ? skip.reshaped({skip.dims()[0], 1, 1, skip.dims()[1]}) : skip), 4);
    }
    const operation norm = make_op(
        "group_norm", {{"num_groups", n.required<std::int64_t>("groups")}, {"epsilon", n.real_or("epsilon", 1e-5)}});
    instruction_ref planes = channels_last ? n.transpose(x.get(), {0, 3, 1, 2}) : x.get();
    term y{n, n.add(norm, planes, n.convert(n.input(1), x.type()), n.convert(n.input(2), x.type()))};
    if (n.flag("activation"))
        y = y * y.then(make_op("sigmoid"));
    return op::input_refs{(channels_last ? y.then(op::transpose{{0, 2, 3, 1}}) : y).to(type).get(), x.to(type).get()};
}

term import_nhwc_conv(node& n) {
    const auto channels_first = [&](std::size_t i) { return n.transpose(n.input_of_rank(i, 4), {0, 3, 1, 2}); };
    const op::input_refs inputs{channels_first(0), channels_first(1), n.has_input(2) ? n.input(2) : nullptr};
    return {n, n.transpose(n.import_as("Conv", inputs, n.opset()).values.front(), {0, 2, 3, 1})};
}

const importer_registration registered{
    {"com.microsoft.BiasAdd",
     [](node& n) { return plus_input(n, plus_input(n, real_input(n, 0), 1), 2).to(n.input(0)->type()); }},
    {"com.microsoft.BiasSplitGelu", import_bias_split_gelu},
    {"com.microsoft.FusedGemm", import_fused_gemm},
    {"com.microsoft.GemmFastGelu", import_gemm_fast_gelu},
    {"com.microsoft.GroupNorm", import_image_group_norm},
    {"com.microsoft.NhwcConv", import_nhwc_conv},
    {"com.microsoft.SkipGroupNorm", import_image_group_norm},
    {"com.microsoft.TransposeMatMul", import_fused_matmul},
    {"com.microsoft.BiasGelu", biased_gelu(false)},
    {"com.microsoft.EmbedLayerNormalization", import_embed_layer_norm},
    {"com.microsoft.FastGelu", biased_gelu(true)},
    {"com.microsoft.FusedConv", import_fused_conv},
    {"com.microsoft.FusedMatMul", import_fused_matmul},
    {"com.microsoft.Gelu", [](node& n) { return n.add(make_op("gelu"), n.input(0)); }},
    {"com.microsoft.SkipLayerNormalization", skip_norm(true)},
    {"com.microsoft.SkipSimplifiedLayerNormalization", skip_norm(false)},
};

} // namespace
} // namespace ingot::onnx
