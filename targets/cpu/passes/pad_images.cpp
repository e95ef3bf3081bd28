#include "targets/cpu/passes/pad_images.hpp"

#include "passes/analysis/memory_order.hpp"
#include "src/ops/primitives.hpp"
#include "src/ops/views/stored_transpose.hpp"
#include "targets/cpu/passes/attribute_of.hpp"

#include <ingot/builder.hpp>

#include <algorithm>

namespace ingot::passes {
namespace {

constexpr std::int64_t most_channels = 4;
/// A shorter line is no faster to copy than to gather.
constexpr std::int64_t least_line = 8;
/// With fewer, the copy would take as long as the convolution.
constexpr std::int64_t least_filters = 16;

bool gains_from_copy(instruction_ref convolution) {
    const std::vector<expr>& filters = convolution->input(1)->dims();
    const expr& channels = convolution->input(0)->dims()[1];
    const auto dilation = attribute_of<std::vector<expr>>(convolution, "dilation");
    if (convolution->get_shape().element_count() == 0 || !proved(less_equal(least_filters, filters[0])))
        return false;
    if (channels == filters[1] && proved(less_equal(channels, most_channels)))
        return proved(less_equal(least_line, channels * filters.back())) && (dilation.empty() || dilation.back() == 1);
    const std::optional<innermost_axis> innermost = estimate_innermost_axis(convolution->input(0));
    return innermost && innermost->axis != 1 && proved(less(most_channels, filters[1])) &&
           (product(std::span{filters}.subspan(2)) != 1 || convolution->dims()[0] != 1);
}

} // namespace

void pad_images::apply(module& m) const {
    m.ensure_return();
    for (instruction_ref ins : m.instructions()) {
        if (ins->name() != "convolution" || !gains_from_copy(ins))
            continue;
        const std::size_t rank = ins->dims().size();
        // They are given once for both ends, or for the starts and then the ends.
        const auto borders = attribute_of<std::vector<expr>>(ins, "padding");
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
