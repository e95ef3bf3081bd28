#include "targets/gpu/passes/reorder_depth.hpp"

#include "passes/analysis/graph_facts.hpp"
#include "passes/analysis/literal_views.hpp"
#include "passes/analysis/memory_order.hpp"
#include "src/ops/primitives.hpp"

#include <ingot/builder.hpp>

#include <algorithm>

namespace ingot::passes {
namespace {

/// Where the dimensions begin that together are `depth`, if they are the last.
std::optional<std::size_t> first_of_depth(std::span<const expr> dims, const expr& depth) {
    for (std::size_t first = 0; first < dims.size(); ++first)
        if (product(dims.subspan(first)) == depth)
            return first;
    return std::nullopt;
}

void reorder(module& m, instruction_ref ins) {
    // With fewer rows, the weights take all of the time.
    constexpr std::int64_t few_rows = 16;
    instruction_ref left = ins->input(0);
    instruction_ref weights = ins->input(1);
    const std::vector<instruction_ref> chain = views_of_literal(weights);
    // Weights that something else uses would be stored twice.
    if (!left->is<op::reshape>() || weights->dims().size() != 2 || chain.empty() ||
        !std::ranges::all_of(chain, is_used_once) || weights->get_shape().elements() == 0 ||
        proved(less_equal(ins->dims()[0], few_rows)))
        return;
    instruction_ref image = left->input(0);
    const std::vector<expr>& dims = image->dims();
    const std::optional<std::size_t> first = first_of_depth(dims, weights->dims()[0]);
    const std::optional<innermost_axis> innermost = estimate_innermost_axis(image);
    if (!first || !innermost || innermost->axis < *first || innermost->axis == last_long_axis(image))
        return;

    builder b{m, ins};
    const expr& columns = weights->dims()[1];
    std::vector<expr> parts{columns};
    std::ranges::copy(std::span{dims}.subspan(*first), std::back_inserter(parts));
    instruction_ref turned = b.transpose(b.reshape(b.transpose(weights, {1, 0}), parts),
                                         with_axis_last(innermost->axis - *first + 1, parts.size()));
    instruction_ref stored =
        b.constant(literal{evaluate_views(views_of_literal(b.reshape(turned, {columns, weights->dims()[0]})))});
    m.replace_instruction(ins, op::dot{},
                          b.reshape(b.transpose(image, with_axis_last(innermost->axis, dims.size())), left->dims()),
                          b.transpose(stored, {1, 0}));
}

} // namespace

void reorder_depth::apply(module& m) const {
    m.ensure_return();
    for (instruction_ref ins : m.instructions())
        if (ins->is<op::dot>() && ins->inputs().size() == 2)
            reorder(m, ins);
    m.remove_dead_code();
}

} // namespace ingot::passes
