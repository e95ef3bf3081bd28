#include "src/ops/attention/dot_product_attention.hpp"

#include "src/ir/op_registry.hpp"
#include "src/ops/shape_rules.hpp"

#include <algorithm>
#include <cmath>

namespace ingot::op {
namespace {

constexpr std::size_t first_extra = 3;

/// The input of that role, or null.
instruction_ref find_extra(const std::vector<std::string>& extras, const input_refs& inputs, std::string_view role) {
    const auto found = std::ranges::find(extras, role);
    return found == extras.end() ? nullptr : inputs[first_extra + static_cast<std::size_t>(found - extras.begin())];
}

void check_extra(const input_shapes& inputs, std::size_t i, const std::string& role, std::vector<expr> dims) {
    if (role == "unused") {
        expect_rank(inputs, i, 4);
        dims[1] = dims[2] = 1;
    } else if (role == "sink") {
        dims[3] = 1;
    } else if (role == "scale") {
        dims.clear();
    } else if (role != "bias" && role != "visible" && role != "hidden") {
        fail("the extra input '", role, "' is not bias, visible, hidden, unused, sink or scale");
    }
    const bool is_mask = role == "visible" || role == "hidden" || role == "unused";
    require_broadcast(inputs, input_of(inputs, i, is_mask ? type_class::booleans : type_class::numbers).dims(), dims);
}

/// Repeats each head of the keys or values for the query heads that share it.
instruction_ref repeat_heads(builder& b, instruction_ref x, const expr& heads) {
    const std::vector<expr> dims = x->dims();
    if (dims[1] == heads)
        return x;
    x = b.reshape(x, {dims[0], dims[1], 1, dims[2], dims[3]});
    x = b.broadcast(x, {dims[0], dims[1], heads / dims[1], dims[2], dims[3]});
    return b.reshape(x, {dims[0], heads, dims[2], dims[3]});
}

const op_registration registered{dot_product_attention{}};

} // namespace

shape dot_product_attention::compute_shape(const input_shapes& inputs) const {
    inputs.expect_count(first_extra + extras.size());
    for (std::size_t i = 0; i < first_extra; ++i) {
        input_of(inputs, i, type_class::floats);
        expect_rank(inputs, i, 4);
    }
    expect_same_type(inputs, 0, 1);
    const std::vector<expr>& queries = inputs[0].dims();
    const std::vector<expr>& keys = inputs[1].dims();
    const std::vector<expr>& values = inputs[2].dims();
    for (const shape& x : {inputs[1], inputs[2]}) {
        inputs.require(equal(queries[0], x.dims()[0]), inputs[0], " and ", x, " must have the same batch");
        const expr& heads = x.dims()[1];
        if (heads != queries[1])
            inputs.require(heads == 0 ? 0 : equal(queries[1] % heads, 0), "the ", queries[1],
                           " query heads must be a multiple of the ", heads, " key and value heads");
    }
    inputs.require(equal(queries[3], keys[3]), "the queries ", inputs[0], " and the keys ", inputs[1],
                   " must have the same head size");
    inputs.require(equal(keys[2], values[2]), "the keys ", inputs[1], " and the values ", inputs[2],
                   " must be for the same tokens");

    if (scale.size() + static_cast<std::size_t>(std::ranges::count(extras, "scale")) > 1 ||
        std::ranges::count(extras, "sink") > 1 || std::ranges::count(extras, "unused") > 1)
        fail("there may be only one scale, one sink and one mask of unused rows");
    for (std::size_t i = 0; i < extras.size(); ++i)
        check_extra(inputs, first_extra + i, extras[i], {queries[0], queries[1], queries[2], keys[2]});
    return inputs[2].with_dims({queries[0], queries[1], queries[2], values[3]});
}

instruction_ref dot_product_attention::decompose(builder& b, const input_refs& inputs) const {
    const term scores = masked(b, capped(scaled_scores(b, inputs)), inputs);
    return weighted_values(b, weights_of(b, scores, inputs), inputs);
}

term dot_product_attention::scaled_scores(builder& b, const input_refs& inputs) const {
    instruction_ref queries = inputs[0];
    const expr size = queries->dims()[3];
    const auto scaled = [&](instruction_ref narrow) {
        const term x{b, widen(b, narrow)};
        if (instruction_ref given = find_extra(extras, inputs, "scale"))
            return x * term{b, given}.to(x.type());
        if (scale.empty() && !size.is_constant())
            return x / sqrt(term{b, b.scalar(x.type(), 1)} * size);
        return x * (scale.empty() ? 1 / std::sqrt(static_cast<double>(size.constant())) : scale.front());
    };
    if (scale_queries)
        queries = scaled(queries).to(queries->type()).get();
    instruction_ref keys = b.transpose(repeat_heads(b, inputs[1], queries->dims()[1]), {0, 1, 3, 2});
    instruction_ref products = b.add(dot{}, queries, keys);
    return scale_queries ? term{b, widen(b, products)} : scaled(products);
}

term dot_product_attention::capped(const term& scores) const {
    return softcap > 0 ? tanh(scores * (1 / softcap)) * softcap : scores;
}

term dot_product_attention::masked(builder& b, term scores, const input_refs& inputs) const {
    for (std::size_t i = 0; i < extras.size(); ++i) {
        const term x{b, inputs[first_extra + i]};
        if (extras[i] == "bias")
            scores = scores + x.to(scores.type()).broadcast(scores.dims());
        else if (extras[i] == "visible")
            scores = where(x.broadcast(scores.dims()), scores, -HUGE_VAL);
        else if (extras[i] == "hidden" || extras[i] == "unused")
            scores = where(x.broadcast(scores.dims()), -HUGE_VAL, scores);
    }
    return scores;
}

term dot_product_attention::weights_of(builder& b, term scores, const input_refs& inputs) const {
    if (softmax_in_double)
        scores = scores.to(double_type);
    const operation softmax = make_op("softmax", {{"axis", 3}});
    if (instruction_ref sink = find_extra(extras, inputs, "sink")) {
        const std::vector<expr>& dims = scores.dims();
        sink = b.broadcast(b.convert(sink, scores.type()), {dims[0], dims[1], dims[2], 1});
        return term{b, b.add(concat{3}, scores.get(), sink)}.then(softmax).slice(3, 0, dims[3]);
    }
    // Any other NaN of the softmax stays.
    const term weights = scores.then(softmax);
    return zero_hidden ? where(equal(scores, -HUGE_VAL), 0, weights) : weights;
}

instruction_ref dot_product_attention::weighted_values(builder& b, const term& weights,
                                                       const input_refs& inputs) const {
    term rows{b, repeat_heads(b, inputs[2], weights.dims()[1])};
    // A weight of 0 does not get rid of a NaN.
    if (instruction_ref unused = find_extra(extras, inputs, "unused"))
        rows = where(term{b, unused}.reshaped({unused->dims()[0], 1, unused->dims()[3], 1}), 0, rows);
    return b.add(dot{}, weights.to(rows.type()).get(), rows.get());
}

} // namespace ingot::op
