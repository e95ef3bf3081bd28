#include "src/ops/attention/fused_attention.hpp"

#include "src/ir/op_registry.hpp"
#include "src/ops/building.hpp"
#include "src/ops/quantization.hpp"
#include "src/ops/shape_rules.hpp"
#include "src/ops/term.hpp"

#include <cmath>

namespace ingot::op {
namespace {

const op_registration registered{attention_scores{}, attention{}};

std::vector<expr> with_last(std::vector<expr> dims, const expr& last) {
    dims.back() = last;
    return dims;
}

/// `values`, with zeros for the keys whose scores are all -inf.
instruction_ref seen_values(builder& b, instruction_ref scores, instruction_ref values) {
    const term best = term{b, scores}.then(reduce{reduce_kind::max, {-2}}).reshaped(with_last(values->dims(), 1));
    return where(equal(best, -HUGE_VAL), 0, term{b, values}).get();
}

expr padded_count(const expr& keys) {
    return ceil_div(keys, attention::interleaved_keys) * attention::interleaved_keys;
}

/// Sees each `interleaved_keys` rows as so many by so many pairs, and transposes those.
instruction_ref exchange_pairs(builder& b, instruction_ref x, std::int64_t outer, std::int64_t inner) {
    const std::size_t axis = x->dims().size() - 2;
    const std::vector<expr> split{x->dims()[axis] / attention::interleaved_keys, outer, inner, 2, x->dims().back()};
    std::vector<std::int64_t> order = identity_permutation(axis + split.size());
    std::swap(order[axis + 1], order[axis + 2]);
    return b.reshape(b.transpose(b.reshape(x, join(sublist(x->dims(), 0, axis), split)), order), x->dims());
}

/// The values as floats, in the order of their keys.
instruction_ref plain_values(builder& b, instruction_ref values, const expr& keys) {
    std::vector<expr> dims = values->dims();
    dims.end()[-2] = keys;
    return b.convert(is_fp8(values->type()) ? crop_to(b, exchange_pairs(b, values, 4, 2), dims) : values, float_type);
}

} // namespace

shape attention_scores::compute_shape(const input_shapes& inputs) {
    if (inputs.size() != 3)
        return dot{}.compute_shape(inputs);
    if (!is_fp8(inputs[0].type()) || inputs[1].type() != inputs[0].type())
        fail("with scales, the operands must have one type of FP8, but they are ", inputs[0], " and ", inputs[1]);
    const input_shapes operands{{inputs[0], inputs[1]}};
    shape result = quant_dot{}.compute_shape(operands);
    for (const size_check& check : operands.checks())
        inputs.require(check.condition, check.message);
    if (const shape wanted{float_type, with_last(result.dims(), 1)}; inputs[2] != wanted)
        fail("the scales are ", inputs[2], " but must be ", wanted);
    return result;
}

instruction_ref attention_scores::decompose(builder& b, const input_refs& inputs) {
    if (inputs.size() != 3)
        return b.add(dot{}, inputs);
    return b.elementwise("mul", {b.add(quant_dot{}, inputs[0], inputs[1]), inputs[2]});
}

instruction_ref attention::interleaved(builder& b, instruction_ref values) {
    const expr& keys = values->dims().end()[-2];
    std::vector<expr> pads(2 * values->dims().size(), 0);
    pads.end()[-2] = padded_count(keys) - keys;
    return exchange_pairs(b, pads.end()[-2] == 0 ? values : b.add(pad{pads}, values), 2, 4);
}

shape attention::compute_shape(const input_shapes& inputs) const {
    inputs.expect_count(inputs.size() > block_list ? input_count : block_list);
    if (result != "values" && result != "maximum" && result != "total")
        fail("'result' is '", result, "' but must be 'values', 'maximum' or 'total'");
    if (group < 1 || parts.range().low < 1)
        fail("'group' and 'parts' must be positive");
    const shape& all = input_of(inputs, scores, type_class::floats);
    const shape& data = input_of(inputs, values, type_class::floats);
    const shape weights = is_fp8(data.type()) && all.ndim() > 0
                              ? all.with_dims(with_last(all.dims(), padded_count(all.dims().back())))
                              : all;
    const input_shapes operands{{weights.with_type(float_type), data.with_type(float_type)}};
    const std::vector<expr> dims = dot{}.compute_shape(operands).dims();
    for (const size_check& check : operands.checks())
        inputs.require(check.condition, check.message);
    inputs.require(less(all.dims().back(), most_keys), "the scores ", all, " must have fewer than 2^30 keys");
    inputs.require_same_dims(scores, plain_scores);
    const shape bounds{int64_type, with_last(all.dims(), 1)};
    for (const input bound : {begin, end, plain_begin, plain_end})
        if (inputs[bound] != bounds)
            fail("input ", int{bound}, " is ", inputs[bound], " but must be ", bounds);
    std::vector<expr> of_keys = with_last(all.dims(), 1);
    of_keys.end()[-2] = all.dims().back();
    if (const shape flags{bool_type, of_keys}; inputs[unseen] != flags)
        fail("input ", int{unseen}, " is ", inputs[unseen], " but must be ", flags);
    std::vector<expr> blocks = with_last(all.dims(), ceil_div(all.dims().back(), block_size));
    blocks.end()[-2] = ceil_div(blocks.end()[-2], block_size);
    for (std::size_t list = block_list; list < inputs.size(); ++list)
        if (const shape wanted{int32_type, blocks}; inputs[list] != wanted)
            fail("input ", list, " is ", inputs[list], " but must be ", wanted);
    return {float_type, join(std::vector<expr>{parts}, result == "values" ? dims : with_last(dims, 1))};
}

/// The first part takes all keys.
instruction_ref attention::decompose(builder& b, const input_refs& inputs) const {
    using enum pointwise_kind;
    instruction_ref x = b.convert(inputs[scores], float_type);
    const std::vector<expr> dims = x->dims();
    instruction_ref key = positions_along(b, dims, dims.size() - 1);
    instruction_ref hidden = b.scalar_like(x, -HUGE_VAL);
    x = apply(b, where, apply(b, less, key, b.broadcast(inputs[begin], dims)), hidden, x);
    x = apply(b, where, apply(b, less, key, b.broadcast(inputs[end], dims)), x, hidden);

    instruction_ref y = b.add(reduce{reduce_kind::max, {-1}}, x);
    if (result != "maximum") {
        instruction_ref finite = apply(b, max, y, b.scalar_like(y, -format_of(float_type).largest));
        instruction_ref weights = apply(b, exp, apply(b, sub, x, b.broadcast(finite, dims)));
        y = result == "total" ? b.add(reduce{reduce_kind::sum, {-1}}, weights)
                              : b.add(dot{}, weights, seen_values(b, x, plain_values(b, inputs[values], dims.back())));
    }
    y = b.reshape(y, join(std::vector<expr>{1}, y->dims()));
    std::vector<expr> pads(2 * y->dims().size(), 0);
    pads[y->dims().size()] = parts - 1;
    return b.add(pad{pads, result == "maximum" ? -HUGE_VAL : 0}, y);
}

} // namespace ingot::op
