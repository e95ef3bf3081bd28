#include "passes/prepare_convolutions.hpp"

#include "passes/graph_facts.hpp"
#include "src/base/expr_node.hpp"
#include "src/ops/primitives.hpp"
#include "src/ops/stored_transpose.hpp"

#include <ingot/builder.hpp>

#include <algorithm>

namespace ingot::passes {
namespace {

constexpr std::int64_t piece_bytes = 16;

/// The parameter or literal from which a value comes with no change of order, or null.
instruction_ref row_major_source(instruction_ref ins) {
    while (!ins->is_parameter() && !ins->is_literal()) {
        const bool keeps_order = is_elementwise(ins) || ins->is<op::reshape>() || ins->is<op::slice>() ||
                                 ins->is<op::pad>() || ins->is<op::concat>();
        if (!keeps_order)
            return nullptr;
        ins = std::ranges::max(ins->inputs(), {}, [](instruction_ref input) {
            return typical_value(before_broadcast(input)->get_shape().element_count());
        });
    }
    return ins;
}

bool has_channels_first(instruction_ref ins) {
    instruction_ref source = row_major_source(ins);
    return source != nullptr && source->is_parameter() && product(std::span{ins->dims()}.subspan(2)) != 1;
}

instruction_ref stored_channels_last(builder& b, instruction_ref x) {
    std::vector<std::int64_t> order = identity_permutation(x->dims().size());
    std::rotate(order.begin() + 1, order.begin() + 2, order.end());
    return b.transpose(b.add(op::stored_transpose{order}, x), inverse_permutation(order));
}

/// `borders` is as a convolution's padding.
instruction_ref padded(builder& b, instruction_ref x, std::int64_t channels, const std::vector<expr>& borders) {
    const std::size_t rank = x->dims().size();
    std::vector<expr> pads(2 * rank);
    pads[rank + 1] = channels;
    for (std::size_t i = 2; i < rank && !borders.empty(); ++i) {
        pads[i] = borders[i - 2];
        pads[rank + i] = borders[borders.size() + i - rank];
    }
    return b.add(op::pad{pads}, x);
}

void prepare(module& m, instruction_ref ins) {
    instruction_ref x = ins->input(0);
    instruction_ref weights = ins->input(1);
    const std::int64_t channels = weights->dims()[1].constant();
    const bool is_grouped = x->dims()[1] != channels;
    const std::int64_t piece = piece_bytes / static_cast<std::int64_t>(size_of(x->type()));
    // With few filters, a copy would take as long as the convolution.
    constexpr std::int64_t least_filters = 16;
    if (weights->dims()[0].constant() < least_filters || channels == 0 || (is_grouped && channels % (piece / 2) != 0))
        return;

    builder b{m, ins};
    operation convolution = ins->get_operator();
    if (channels % (piece / 2) != 0) {
        const std::int64_t more = (channels < piece / 2 ? piece / 2 : (channels / piece + 1) * piece) - channels;
        const attributes all = convolution.get_attributes();
        const auto borders = std::ranges::find(all, "padding", &attribute::name)->content.to<std::vector<expr>>();
        x = stored_channels_last(b, padded(b, x, more, borders));
        convolution = convolution.with_attributes({{"padding", value{}}});
        instruction_ref source = row_major_source(weights);
        weights = padded(b, weights, more, {});
        if (source == nullptr || !source->is_literal())
            weights = stored_channels_last(b, weights);
    } else {
        // Windows of one element are a matrix already, which bulk copies take either way round.
        const bool is_matrix = product(std::span{weights->dims()}.subspan(2)) == 1 && size_of(x->type()) == 2 &&
                               std::ranges::equal(std::span{x->dims()}.subspan(2), std::span{ins->dims()}.subspan(2)) &&
                               content(product(std::span{x->dims()}.subspan(2))) % piece == 0;
        if (has_channels_first(x) && !is_matrix)
            x = stored_channels_last(b, x);
        if (has_channels_first(weights))
            weights = stored_channels_last(b, weights);
    }
    if (x != ins->input(0) || weights != ins->input(1))
        m.replace_instruction(ins, convolution, x, weights);
}

} // namespace

void prepare_convolutions::apply(module& m) const {
    m.ensure_return();
    for (instruction_ref ins : m.instructions())
        if ((ins->name() == "convolution" || ins->name() == "quant_convolution") &&
            std::ranges::count(types, ins->input(0)->type()) != 0 && ins->get_shape().element_count() != 0)
            prepare(m, ins);
}

} // namespace ingot::passes
