// ONNX Runtime's mixtures of experts: MoE, and QMoE, whose weights are codes.

#include "src/onnx/importers/expert_weights.hpp"
#include "src/ops/ordering/ordering.hpp"

#include <array>
#include <cmath>

namespace ingot::onnx {
namespace {

/// One projection of all experts: [experts, outputs, inputs], and the input that may be its bias.
struct projection {
    instruction_ref weights = nullptr;
    std::size_t bias = 0;
};

/// `x` is [rows, inputs] and `chosen` [rows, choices]. Gives [rows * choices, outputs], for arithmetic.
term project(node& n, const term& x, const projection& with, const term& chosen) {
    const operation product = make_op("grouped_dot", {{"transposed", true}, {"rounded", true}});
    term y = term{n, n.add(product, x.to(with.weights->type()).get(), with.weights, chosen.get())};
    y = y.to(compute_type(y.type()));
    if (n.has_input(with.bias))
        y = y + term{n, n.input_of_rank(with.bias, 2)}.gather(0, chosen).to(y.type()).broadcast(y.dims());
    return y.reshaped({y.dims()[0] * y.dims()[1], y.dims()[2]});
}

/// The gate and the linear part of a fused projection.
std::array<term, 2> halves_of(const term& x, std::int64_t fusion) {
    const expr rows = x.dims()[0];
    const expr width = x.dims()[1] / 2;
    const term pairs = x.reshaped(fusion == 1 ? std::vector<expr>{rows, width, 2} : std::vector<expr>{rows, 2, width});
    const auto half = [&](int i) { return pairs.slice(fusion == 1 ? 2 : 1, i, i + 1).reshaped({rows, width}); };
    return {half(0), half(1)};
}

term swiglu(node& n, term gate, const term& linear) {
    const double limit = n.real_or("swiglu_limit", HUGE_VAL);
    const bool limits_late = n.flag("swiglu_limit_after_activation");
    if (!limits_late)
        gate = min(gate, limit);
    gate = gate * (gate * n.real_or("activation_alpha", 1)).then(make_op("sigmoid"));
    if (limits_late)
        gate = min(gate, limit);
    return gate * (clamp(linear, -limit, limit) + n.real_or("activation_beta", 0));
}

term activated(node& n, term gate, std::optional<term> linear) {
    const std::string kind =
        n.choice("activation_type", {"relu", "gelu", "silu", "identity", "relu2", "swiglu", "geglu"});
    const std::int64_t fusion = n.integer_or("swiglu_fusion", 0);
    if ((kind == "swiglu" || kind == "geglu") && !linear) {
        if (fusion != 1 && fusion != 2)
            fail("the activation ", kind, " needs a third projection, or a 'swiglu_fusion' of 1 or 2");
        const std::array<term, 2> halves = halves_of(gate, fusion);
        gate = halves[0];
        linear = halves[1];
    }
    if (kind == "swiglu")
        return swiglu(n, gate, *linear);
    for (const std::string_view only_for_swiglu : {"activation_alpha", "activation_beta", "swiglu_limit"})
        n.ignore(only_for_swiglu);
    if (kind == "gelu" || kind == "geglu")
        gate = gate.then(make_op("gelu", {{"approximate", true}}));
    else if (kind == "silu")
        gate = gate * gate.then(make_op("sigmoid"));
    else if (kind != "identity")
        gate = max(gate, 0);
    if (kind == "relu2")
        gate = gate * gate;
    return linear ? gate * *linear : gate;
}

/// Phi-3.5-MoE's weights. Each choice has a softmax of its own, over the experts that are left and nearly as good.
term sparse_mixer(node& n, const term& logits, const term& chosen, const term& of_chosen) {
    constexpr double nearly = 0.02;
    const term all = logits.reshaped({logits.dims()[0], 1, logits.dims()[1]});
    const term best = of_chosen.placed_at(0, 3);
    const term is_first = equal(positions(n, all.dims()[2]), chosen.slice(1, 0, 1).placed_at(0, 3));
    const term is_taken = term::call("logical_and", {is_first, positions(n, 2).placed_at(1, 3) > 0});
    const term is_far = (best - all) / max(abs(all), best) > nearly;
    return 1 / where(is_taken | is_far, 0, exp(all - best)).sum({2}).reshaped(chosen.dims());
}

/// `shares`, if given, weigh the experts in place of the softmax of the router's logits.
term mix(node& n, const std::array<projection, 3>& layers, const std::optional<term>& shares, bool always_normalizes) {
    const term given = input_term(n, 0);
    const expr width = given.dims().back();
    const expr tokens = product(std::span{given.dims()}.first(given.dims().size() - 1));
    const std::int64_t k = n.integer_or("k", 1);
    if (k < 1)
        fail("'k' is ", k, " but must be positive");
    n.input_of_rank(1, 2);
    const term logits = real_input(n, 1).reshaped({tokens, layers[0].weights->dims()[0]});
    const term chosen = logits.then(op::topk_indices{1, k});
    const auto of_chosen = [&](const term& all) {
        return term{n, n.add(make_op("gather_elements", {{"axis", 1}}), all.get(), chosen.get())};
    };
    const operation softmax = make_op("softmax", {{"axis", 1}});
    const bool normalizes = n.flag("normalize_routing_weights");
    term weights = 0;
    if (n.flag("use_sparse_mixer")) {
        if (k != 2 || normalizes || shares)
            refuse(
                "'use_sparse_mixer' is supported only with a 'k' of 2, and the router's own weights, not normalized");
        weights = sparse_mixer(n, logits, chosen, of_chosen(logits));
    } else if (shares) {
        weights = of_chosen(shares->reshaped(logits.dims()));
        const term total = weights.sum({1});
        weights = normalizes ? where(equal(total, 0), 0, weights / total) : weights;
    } else {
        weights = normalizes || always_normalizes ? of_chosen(logits).then(softmax) : of_chosen(logits.then(softmax));
    }

    const term x = given.reshaped({tokens, width});
    const term inner =
        activated(n, project(n, x, layers[0], chosen),
                  layers[2].weights != nullptr ? std::optional{project(n, x, layers[2], chosen)} : std::nullopt);
    const term y = project(n, inner, layers[1], chosen.reshaped({tokens * k, 1})).reshaped({tokens, k, width});
    return (y * weights.reshaped({tokens, k, 1})).sum({1}).to(given.type()).reshaped(given.dims());
}

void expect_tokens(node& n) {
    if (const std::size_t rank = n.input(0)->dims().size(); rank != 2 && rank != 3)
        fail("the input ", n.input(0)->get_shape(), " must have 2 or 3 dimensions");
}

term import_moe(node& n) {
    expect_tokens(n);
    const auto layer = [&](std::size_t i) { return projection{n.input_of_rank(i, 3), i + 1}; };
    return mix(n, {layer(2), layer(4), n.has_input(6) ? layer(6) : projection{}}, std::nullopt, false);
}

term import_quantized_moe(node& n) {
    expect_tokens(n);
    // It allows less precision, and does not ask for it.
    n.ignore("accuracy_level");
    n.ignore("fc3_expert_weight_bits");
    const auto layer = [&](std::size_t number) { return projection{expert_weights(n, number), 4 + (3 * number)}; };
    return mix(n, {layer(0), layer(1), n.has_input(8) ? layer(2) : projection{}},
               n.has_input(14) ? std::optional{real_input(n, 14)} : std::nullopt, true);
}

const importer_registration registered{{"com.microsoft.MoE", import_moe}, {"com.microsoft.QMoE", import_quantized_moe}};

} // namespace
} // namespace ingot::onnx
