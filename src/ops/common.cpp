#include <ingot/builder.hpp>
#include <ingot/common.hpp>

namespace ingot {
namespace {

element_type common_type(element_type a, element_type b) {
    if (a == b)
        return a;
    if (is_float(a) != is_float(b))
        return is_float(a) ? a : b;
    if (is_float(a))
        return a == double_type || b == double_type ? double_type : float_type;
    // Integers narrower than int are promoted to it. Of one width, the unsigned type wins.
    const auto promoted = [](element_type type) { return size_of(type) < 4 ? int32_type : type; };
    return std::ranges::max(promoted(a), promoted(b), {},
                            [](element_type type) { return std::pair{size_of(type), !is_signed(type)}; });
}

/// Converts only the inputs from `first_converted` on.
std::vector<instruction_ref> common_args(builder b, std::vector<instruction_ref> inputs, common_options options,
                                         std::size_t first_converted = 0) {
    if (inputs.size() <= first_converted)
        return inputs;
    std::vector<expr> dims;
    element_type type = inputs[first_converted]->type();
    for (std::size_t i = 0; i < inputs.size(); ++i) {
        if (options.common_lens)
            dims = broadcast_dims(dims, inputs[i]->dims());
        if (i > first_converted)
            type = common_type(type, inputs[i]->type());
    }
    for (std::size_t i = 0; i < inputs.size(); ++i) {
        if (options.common_lens)
            inputs[i] = b.broadcast(inputs[i], dims);
        if (options.common_type)
            inputs[i] = b.convert(inputs[i], i < first_converted ? bool_type : type);
    }
    return inputs;
}

instruction_ref common_op(builder b, const operation& op, std::vector<instruction_ref> inputs,
                          common_options options = {}) {
    return b.add(op, common_args(b, std::move(inputs), options, op.name() == "where" ? 1 : 0));
}

instruction_ref apply_alpha_beta(builder b, const std::vector<instruction_ref>& inputs, const operation& op,
                                 const literal& alpha, const literal& beta) {
    if (inputs.size() != 2 && inputs.size() != 3)
        fail(op.name(), " with alpha and beta takes 2 or 3 inputs, but has ", inputs.size());
    const auto scaled = [&](instruction_ref x, const literal& factor) {
        if (factor.at<double>() == 1)
            return x;
        instruction_ref result = common_op(b, make_op("mul"), {x, b.constant(factor)});
        return result->type() == x->type()
                   ? result
                   : b.add(make_op("convert", {{"target_type", x->type()}, {"clamp", true}}), result);
    };
    instruction_ref product = b.add(op, scaled(inputs[0], alpha), inputs[1]);
    if (inputs.size() == 2 || beta.at<double>() == 0 || inputs[2]->get_shape().element_count() == 0)
        return product;
    return b.add(make_op("add"), product, scaled(b.broadcast(inputs[2], product->dims()), beta));
}

/// `before` may be the module's end.
builder builder_at(module& m, instruction_ref before) {
    return m.has_instruction(before) ? builder{m, before} : builder{m};
}

} // namespace

std::vector<std::size_t> compute_broadcasted_lens(const std::vector<std::size_t>& a,
                                                  const std::vector<std::size_t>& b) {
    return common_shape({{float_type, a}, {float_type, b}}).lens();
}

shape common_shape(const std::vector<shape>& shapes) {
    shape result = shapes.empty() ? shape{} : shapes.front();
    for (const shape& s : shapes)
        result = {common_type(result.type(), s.type()), broadcast_dims(result.dims(), s.dims())};
    return result;
}

std::vector<instruction_ref> add_common_args(module& m, std::vector<instruction_ref> inputs, common_options options) {
    return common_args(builder{m}, std::move(inputs), options);
}

std::vector<instruction_ref> insert_common_args(module& m, instruction_ref before, std::vector<instruction_ref> inputs,
                                                common_options options) {
    return common_args(builder_at(m, before), std::move(inputs), options);
}

instruction_ref add_common_op(module& m, const operation& op, std::vector<instruction_ref> inputs,
                              common_options options) {
    return common_op(builder{m}, op, std::move(inputs), options);
}

instruction_ref insert_common_op(module& m, instruction_ref before, const operation& op,
                                 std::vector<instruction_ref> inputs, common_options options) {
    return common_op(builder_at(m, before), op, std::move(inputs), options);
}

instruction_ref add_apply_alpha_beta(module& m, const std::vector<instruction_ref>& inputs, const operation& op,
                                     const literal& alpha, const literal& beta) {
    return apply_alpha_beta(builder{m}, inputs, op, alpha, beta);
}

instruction_ref insert_apply_alpha_beta(module& m, instruction_ref before, const std::vector<instruction_ref>& inputs,
                                        const operation& op, const literal& alpha, const literal& beta) {
    return apply_alpha_beta(builder_at(m, before), inputs, op, alpha, beta);
}

} // namespace ingot
