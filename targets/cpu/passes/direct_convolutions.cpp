#include "targets/cpu/passes/direct_convolutions.hpp"

#include "passes/analysis/attribute_of.hpp"
#include "passes/analysis/memory_order.hpp"
#include "src/ops/constants.hpp"
#include "src/ops/shape_rules.hpp"
#include "src/ops/term.hpp"
#include "src/ops/views/stored_transpose.hpp"
#include "src/ops/window.hpp"
#include "targets/cpu/seams.hpp"
#include "targets/cpu/window_reduce.hpp"

#include <ingot/analysis/sizes.hpp>

#include <algorithm>

namespace ingot::passes {
namespace {

using op::integer_list;
using op::join;
using op::sublist;

constexpr std::int64_t most_filters = 16;
/// `pad_images` serves an image of so few channels well, once the filters fill half a vector.
constexpr std::int64_t few_channels = 4;

/// A product reads a channels-last image where it lies. That wins if its tile is nearly full, or if the sum's copy of
/// the image would cost as much as its few multiplications.
bool suits_product(instruction_ref convolution, std::int64_t filters, std::int64_t channels, std::int64_t window,
                   int lanes) {
    constexpr std::int64_t deep_enough = 64;
    constexpr std::int64_t few_uses = 32;
    // The processor does not prefetch so many streams.
    constexpr std::int64_t many_planes = 32;
    const std::int64_t uses = filters * window / op::count_of(attribute_of<integer_list>(convolution, "stride"));
    const bool fills_tile = 2 * filters >= 3 * lanes;
    if (lies_in_lines(convolution->input(0)))
        return fills_tile && channels >= many_planes;
    return channels * window >= deep_enough && channels >= lanes &&
           (fills_tile || (4 * filters >= 3 * lanes && uses < few_uses));
}

bool is_better_direct(instruction_ref convolution, int lanes) {
    const std::optional<std::vector<std::int64_t>> weights = op::constants_of(convolution->input(1)->dims());
    const auto groups = attribute_of<std::int64_t>(convolution, "group");
    if (!weights || convolution->get_shape().element_count() == 0)
        return false;
    const std::int64_t filters = (*weights)[0] / groups;
    const std::int64_t channels = (*weights)[1];
    const std::int64_t window = op::count_of(sublist(*weights, 2));
    if (groups > 1 ? channels == 1 : (channels <= few_channels && 2 * filters > most_filters))
        return false;
    // With a window of one element, a copy of the image would cost as much as the product.
    if (window == 1 && groups == 1 && !lies_in_lines(convolution->input(0)))
        return false;
    if (suits_product(convolution, filters, channels, window, lanes))
        return false;
    return filters <= most_filters && channels > 0 && channels * window <= cpu::most_window_terms &&
           typical_value(convolution->dims().back()) >= std::min<std::int64_t>(filters + 2, 12);
}

instruction_ref sum_over_windows(builder& b, instruction_ref convolution) {
    const op::term weights{b, op::widen(b, convolution->input(1))};
    const std::vector<expr> lengths = sublist(weights.dims(), 2);
    const std::vector<expr> places = sublist(convolution->dims(), 2);
    const std::size_t rank = weights.dims().size();
    const expr groups = attribute_of<std::int64_t>(convolution, "group");
    const auto stride = attribute_of<integer_list>(convolution, "stride");
    const auto dilation = attribute_of<integer_list>(convolution, "dilation");

    instruction_ref image =
        op::sliding_window{lengths, attribute_of<std::vector<expr>>(convolution, "padding"), stride, dilation}.padded(
            b, op::widen(b, convolution->input(0)), 0, 0);
    // Each window would find its way across the seams again.
    if (image != convolution->input(0) || !lies_in_lines(image) || cpu::makes_seams(image))
        image = b.add(op::stored_transpose{identity_permutation(rank)}, image);

    // [batch, groups, filters, channels, places..., lengths...]
    const expr& channels = weights.dims()[1];
    const op::term windows{b, op::sliding_window{lengths, {}, stride, dilation}.unfolded(b, image, 0, 0)};
    const std::vector<expr> of_windows{image->dims()[0], groups, 1, channels};
    const std::vector<expr> of_weights{groups, weights.dims()[0] / groups, channels};
    const op::term products = windows.reshaped(join(of_windows, places, lengths)) *
                              weights.reshaped(join(of_weights, std::vector<expr>(places.size(), 1), lengths));
    return products.sum(join(integer_list{3}, op::axes_between(rank + 2, 2 * rank)))
        .reshaped(convolution->dims())
        .to(convolution->type())
        .get();
}

} // namespace

void direct_convolutions::apply(module& m) const {
    m.ensure_return();
    for (instruction_ref ins : m.instructions()) {
        if (ins->name() != "convolution" || !is_better_direct(ins, lanes))
            continue;
        builder b{m, ins};
        m.replace_instruction(ins, sum_over_windows(b, ins));
    }
}

} // namespace ingot::passes
