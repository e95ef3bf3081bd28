#include "targets/cpu/passes/pad_images.hpp"

#include "passes/analysis/attribute_of.hpp"
#include "passes/analysis/memory_order.hpp"
#include "src/ops/building.hpp"
#include "src/ops/views/stored_transpose.hpp"

#include <algorithm>

namespace ingot::passes {
namespace {

constexpr std::int64_t most_channels = 4;
/// A shorter line is no faster to copy than to gather.
constexpr std::int64_t least_line = 8;
/// With fewer, the copy would take as long as the convolution.
constexpr std::int64_t least_filters = 12;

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

/// Bytes are slow to interleave, so their channels stay apart, as one more dimension of the window. Zeros in the
/// filters make each line of that a whole number of VNNI's words.
void copy_as_planes(module& m, instruction_ref ins, std::vector<expr> pads) {
    constexpr int word = 4;
    builder b{m, ins};
    std::vector<expr> lengths = ins->input(1)->dims();
    const expr added = ceil_div(lengths.back(), word) * word - lengths.back();
    lengths.back() = lengths.back() + added;
    pads.back() = pads.back() + added;
    const auto with_axis = [&](instruction_ref x, std::ptrdiff_t axis) {
        std::vector<expr> dims = x->dims();
        dims.insert(dims.begin() + axis, 1);
        return b.reshape(x, dims);
    };
    std::vector<std::int64_t> order = identity_permutation(lengths.size() + 1);
    std::swap(order[1], order[2]);
    instruction_ref copy = b.add(op::stored_transpose{order}, with_axis(b.add(op::pad{pads}, ins->input(0)), 2));

    attributes settings{{"padding", value{}}};
    for (const char* name : {"stride", "dilation"}) {
        auto steps = attribute_of<std::vector<expr>>(ins, name);
        steps.insert(steps.begin(), steps.empty() ? 0 : 1, 1);
        settings.push_back({name, steps});
    }
    instruction_ref filters = with_axis(op::pad_to(b, ins->input(1), lengths), 1);
    m.replace_instruction(ins,
                          b.reshape(b.add(ins->get_operator().with_attributes(settings), copy, filters), ins->dims()));
}

/// A pooling or a depthwise convolution with a stride shuffles each vector of a line once for each tap.
bool gains_from_channels_last(instruction_ref ins) {
    constexpr std::int64_t many_channels = 32;
    constexpr std::int64_t many_taps = 25;
    const bool is_depthwise = ins->name() == "convolution" && ins->input(1)->dims()[1] == 1;
    if (!is_depthwise && ins->name() != "pooling")
        return false;
    const auto stride = attribute_of<std::vector<expr>>(ins, "stride");
    const expr taps = is_depthwise ? product(std::span{ins->input(1)->dims()}.subspan(2))
                                   : product(attribute_of<std::vector<expr>>(ins, "lengths"));
    const std::optional<innermost_axis> innermost = estimate_innermost_axis(ins->input(0));
    return is_float(ins->type()) && !stride.empty() && stride.back() != 1 && proved(less_equal(many_taps, taps)) &&
           proved(less_equal(many_channels, ins->input(0)->dims()[1])) && innermost && innermost->axis != 1;
}

instruction_ref stored_channels_last(builder& b, instruction_ref image) {
    const std::vector<std::int64_t> order = with_axis_last(1, image->dims().size());
    return b.transpose(b.add(op::stored_transpose{order}, image), inverse_permutation(order));
}

} // namespace

void pad_images::apply(module& m) const {
    m.ensure_return();
    for (instruction_ref ins : m.instructions()) {
        if (gains_from_channels_last(ins)) {
            builder b{m, ins};
            std::vector<instruction_ref> inputs = ins->inputs();
            inputs[0] = stored_channels_last(b, inputs[0]);
            m.replace_instruction(ins, ins->get_operator(), inputs);
            continue;
        }
        if ((ins->name() != "convolution" && ins->name() != "quant_convolution") || !gains_from_copy(ins))
            continue;
        const std::size_t rank = ins->dims().size();
        // They are given once for both ends, or for the starts and then the ends.
        const auto borders = attribute_of<std::vector<expr>>(ins, "padding");
        std::vector<expr> pads(2 * rank);
        if (!borders.empty()) {
            std::ranges::copy(std::span{borders}.first(rank - 2), pads.begin() + 2);
            std::ranges::copy_backward(std::span{borders}.last(rank - 2), pads.end());
        }
        const expr& channels = ins->input(0)->dims()[1];
        if (is_integer(ins->type()) && channels != 1 && proved(less_equal(channels, most_channels)) &&
            !ins->input(1)->get_shape().dynamic()) {
            copy_as_planes(m, ins, pads);
            continue;
        }
        builder b{m, ins};
        m.replace_instruction(ins, ins->get_operator().with_attributes({{"padding", value{}}}),
                              stored_channels_last(b, b.add(op::pad{pads}, ins->input(0))), ins->input(1));
    }
}

} // namespace ingot::passes
