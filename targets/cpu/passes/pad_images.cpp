#include "targets/cpu/passes/pad_images.hpp"

#include "src/ops/primitives.hpp"
#include "src/ops/views/stored_transpose.hpp"

#include <ingot/builder.hpp>

#include <algorithm>

namespace ingot::passes {
namespace {

constexpr std::int64_t most_channels = 4;
/// A shorter line is no faster to copy than to gather.
constexpr std::int64_t least_line = 8;
/// With fewer, the copy would take as long as the convolution.
constexpr std::int64_t least_filters = 16;

std::vector<expr> list_attribute(instruction_ref ins, std::string_view name) {
    const attributes all = ins->get_operator().get_attributes();
    return std::ranges::find(all, name, &attribute::name)->content.to<std::vector<expr>>();
}

bool gains_from_copy(instruction_ref convolution) {
    const std::vector<expr>& filters = convolution->input(1)->dims();
    const expr& channels = convolution->input(0)->dims()[1];
    const std::vector<expr> dilation = list_attribute(convolution, "dilation");
    return channels == filters[1] && proved(less_equal(channels, most_channels)) &&
           proved(less_equal(least_filters, filters[0])) && proved(less_equal(least_line, channels * filters.back())) &&
           (dilation.empty() || dilation.back() == 1) && convolution->get_shape().element_count() != 0;
}

} // namespace

void pad_images::apply(module& m) const {
    m.ensure_return();
    for (instruction_ref ins : m.instructions()) {
        if (ins->name() != "convolution" || !gains_from_copy(ins))
            continue;
        const std::size_t rank = ins->dims().size();
        // They are given once for both ends, or for the starts and then the ends.
        const std::vector<expr> borders = list_attribute(ins, "padding");
        std::vector<expr> pads(2 * rank);
        if (!borders.empty()) {
            std::ranges::copy(std::span{borders}.first(rank - 2), pads.begin() + 2);
            std::ranges::copy_backward(std::span{borders}.last(rank - 2), pads.end());
        }
        std::vector<std::int64_t> order = identity_permutation(rank);
        std::rotate(order.begin() + 1, order.begin() + 2, order.end());

        builder b{m, ins};
        instruction_ref copy = b.add(op::stored_transpose{order}, b.add(op::pad{pads}, ins->input(0)));
        m.replace_instruction(ins, ins->get_operator().with_attributes({{"padding", value{}}}),
                              b.transpose(copy, inverse_permutation(order)), ins->input(1));
    }
}

} // namespace ingot::passes
