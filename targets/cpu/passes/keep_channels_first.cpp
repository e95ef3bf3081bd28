#include "targets/cpu/passes/keep_channels_first.hpp"

#include "passes/analysis/attribute_of.hpp"
#include "passes/analysis/graph_facts.hpp"
#include "passes/analysis/memory_order.hpp"
#include "src/ops/shape_rules.hpp"
#include "src/ops/term.hpp"
#include "src/ops/window.hpp"

#include <algorithm>

namespace ingot::passes {
namespace {

using op::integer_list;
using op::sublist;

/// Fewer would fill few panels.
constexpr std::int64_t least_pixels = 64;
/// `direct_convolutions` serves fewer.
constexpr std::int64_t least_filters = 17;

bool only_leaves(instruction_ref ins, int depth = 0) {
    constexpr int deepest = 8;
    return depth < deepest && std::ranges::all_of(
                                  ins->outputs(),
                                  [&](instruction_ref user) {
                                      return user->is_return() || (is_pointwise(user) && only_leaves(user, depth + 1));
                                  });
}

bool gains(instruction_ref convolution) {
    const std::vector<expr>& weights = convolution->input(1)->dims();
    const expr filters = weights[0] / attribute_of<std::int64_t>(convolution, "group");
    if (product(sublist(weights, 2)) != 1 || !proved(less_equal(least_filters, filters)) ||
        typical_value(product(sublist(convolution->dims(), 2))) < least_pixels || !only_leaves(convolution))
        return false;
    // A channels-last image is turned on its way to the panels, which pays only if it is the smaller one.
    return lies_in_lines(convolution->input(0)) || proved(less_equal(2 * weights[1], filters));
}

instruction_ref filters_by_image(builder& b, instruction_ref convolution) {
    const op::term weights{b, convolution->input(1)};
    const op::sliding_window window{sublist(weights.dims(), 2),
                                    attribute_of<std::vector<expr>>(convolution, "padding"),
                                    attribute_of<integer_list>(convolution, "stride"),
                                    {}};
    const op::term image{b, window.unfolded(b, convolution->input(0), 0, 0)};
    const expr& batch = convolution->dims()[0];
    const expr groups = attribute_of<std::int64_t>(convolution, "group");
    const expr filters = weights.dims()[0] / groups;
    const expr& channels = weights.dims()[1];
    const op::term left = weights.reshaped({groups, filters, channels}).broadcast({batch, groups, filters, channels});
    const op::term right = image.reshaped({batch, groups, channels, product(sublist(convolution->dims(), 2))});
    return b.reshape(b.add(make_op("dot"), left.get(), right.get()), convolution->dims());
}

} // namespace

void keep_channels_first::apply(module& m) {
    m.ensure_return();
    for (instruction_ref ins : m.instructions()) {
        if (ins->name() != "convolution" || !gains(ins))
            continue;
        builder b{m, ins};
        m.replace_instruction(ins, filters_by_image(b, ins));
    }
}

} // namespace ingot::passes
