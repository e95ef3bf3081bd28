#include "targets/gpu/passes/align_weights.hpp"

#include "passes/analysis/graph_facts.hpp"
#include "passes/analysis/literal_views.hpp"
#include "passes/analysis/memory_order.hpp"
#include "src/base/pages.hpp"
#include "src/ops/evaluation.hpp"
#include "src/ops/primitives.hpp"
#include "src/ops/views/stored_transpose.hpp"

#include <ingot/builder.hpp>

#include <algorithm>
#include <unordered_map>

namespace ingot::passes {
namespace {

/// True if the time of `product` may be that of reading its weights, which are a large literal of its own. A few
/// columns of those are then one run of memory only if their depth is contiguous.
bool streams_weights(instruction_ref product, instruction_ref matrices) {
    constexpr std::int64_t few_rows = 16;
    constexpr std::size_t many_weights = std::size_t{1} << 18U;
    return matrices->is_literal() && matrices->dims().size() == 2 && is_used_once(matrices) &&
           matrices->get_shape().elements() >= many_weights && product->dims().end()[-2].range().low <= few_rows;
}

/// The transpose of a matrix, made in strips.
argument turned_matrix(const argument& matrix, const align_weights::range_runner& run) {
    constexpr std::int64_t strip = 64;
    const auto depth = static_cast<std::int64_t>(matrix.get_shape().lens()[0]);
    const auto columns = static_cast<std::int64_t>(matrix.get_shape().lens()[1]);
    const argument turned{matrix.get_shape().with_dims({columns, depth})};
    run((columns + strip - 1) / strip, [&](std::int64_t begin, std::int64_t end) {
        for (std::int64_t first = begin * strip; first < end * strip; first += strip) {
            op::region to{turned};
            op::region from{matrix};
            to.start = first * depth;
            from.start = first;
            from.strides = {1, columns};
            op::copy_region(to, from, {std::min(strip, columns - first), depth});
        }
    });
    release_pages(matrix);
    return turned;
}

/// The same matrices from an aligned literal, or `matrices` itself if they are no constant or need none.
instruction_ref aligned_copy(builder& b, instruction_ref product, instruction_ref matrices,
                             const align_weights::range_runner& run) {
    const std::vector<instruction_ref> chain = views_of_literal(matrices);
    if (chain.empty() || matrices->get_shape().elements() == 0)
        return matrices;
    const auto piece = static_cast<std::int64_t>(16 / size_of(matrices->type()));
    const std::size_t rank = matrices->dims().size();
    const std::int64_t depth = matrices->dims()[rank - 2].constant();
    const std::int64_t columns = matrices->dims()[rank - 1].constant();
    if (depth % piece == 0 && streams_weights(product, matrices))
        return b.transpose(b.constant(literal{turned_matrix(matrices->get_literal().get_argument(), run)}), {1, 0});
    const bool is_turned = chain.size() == 2 && is_matrix_transpose(matrices);
    if (depth < piece || (is_turned && depth % piece == 0) || (chain.size() == 1 && piece == 8 && columns % piece == 0))
        return matrices;

    std::vector<std::int64_t> order = identity_permutation(rank);
    std::swap(order[rank - 2], order[rank - 1]);
    std::vector<expr> pads(2 * rank);
    pads.back() = (piece - depth % piece) % piece;
    argument values = evaluate_views(chain);
    for (const operation& step : {operation{op::transpose{order}}, operation{op::pad{pads}}})
        values = step.evaluate(step.compute_shape(input_shapes{{values.get_shape()}}), {values});
    return b.transpose(b.slice(b.constant(literal{values}), -1, 0, depth), order);
}

/// False for what a product decodes or looks up as it loads it.
bool is_stored_plainly(instruction_ref matrices) {
    while (is_rearrangement(matrices) || matrices->is<op::slice>())
        matrices = matrices->input(0);
    return matrices->is_parameter() || is_product(matrices);
}

/// A copy of float32 matrices with their depth contiguous, if they lack that and are read often enough to pay for it.
instruction_ref turned_copy(builder& b, instruction_ref product, instruction_ref matrices) {
    constexpr std::int64_t many_rows = 512;
    constexpr std::int64_t least_depth = 64;
    const std::size_t rank = matrices->dims().size();
    const std::optional<innermost_axis> along = estimate_innermost_axis(matrices);
    const expr depth = matrices->dims()[rank - 2];
    if (matrices->type() != float_type || !along || along->axis != rank - 1 ||
        !proved(less_equal(least_depth, depth)) || content(depth) % 4 != 0 ||
        typical_value(product->dims().end()[-2]) < many_rows || !is_stored_plainly(matrices))
        return matrices;
    std::vector<std::int64_t> order = identity_permutation(rank);
    std::swap(order[rank - 2], order[rank - 1]);
    return b.transpose(b.add(op::stored_transpose{order}, matrices), order);
}

/// A copy of a left operand whose rows begin at whole pieces, if its own do not and many columns pay for it.
instruction_ref pitched_copy(builder& b, instruction_ref product) {
    constexpr std::int64_t many = 256;
    instruction_ref rows = product->input(0);
    instruction_ref source = rows;
    while (source->is<op::reshape>())
        source = source->input(0);
    const expr& depth = rows->dims().back();
    const auto piece = static_cast<std::int64_t>(16 / size_of(rows->type()));
    // Other views may lie in any way. Windows and staged images have their own means.
    const bool is_plain = !source->get_operator().is_view() || source->is<op::gather>();
    if (!is_plain || piece != 8 || !depth.is_constant() || depth % piece == 0 || depth.constant() < many / 4 ||
        typical_value(product->dims().back()) < many || typical_value(product->dims().end()[-2]) < many)
        return rows;
    std::vector<expr> pads(2 * rows->dims().size());
    pads.back() = piece - depth % piece;
    instruction_ref stored =
        b.add(op::stored_transpose{identity_permutation(rows->dims().size())}, b.add(op::pad{pads}, rows));
    return b.slice(stored, -1, 0, depth);
}

instruction_ref before_converts(instruction_ref ins) {
    while (ins->is<op::convert>())
        ins = ins->input(0);
    return ins;
}

/// The same numbers in their narrow type, if they were widened for computing and at most reshaped since.
instruction_ref before_widening(builder& b, instruction_ref ins) {
    instruction_ref wide = ins->is<op::reshape>() ? ins->input(0) : ins;
    const bool widens = wide->is<op::convert>() && compute_type(wide->input(0)->type()) == wide->type();
    return widens ? b.reshape(wide->input(0), ins->dims()) : ins;
}

/// Stores the filters of `windows * broadcast(filters)`, which are [filters, 1..., window...], with that axis last.
void turn_depthwise_filters(module& m, instruction_ref ins) {
    instruction_ref spread = before_converts(ins->input(1));
    instruction_ref windows = ins->input(0);
    while (windows->is<op::convert>() || windows->is<op::reshape>() || windows->is<op::multibroadcast>())
        windows = windows->input(0);
    if (!windows->is<op::unfold>() || !spread->is<op::multibroadcast>())
        return;
    instruction_ref filters = spread->input(0);
    const std::size_t rank = filters->dims().size();
    if (rank < 2 || rank + 1 != spread->dims().size() || filters->get_shape().dynamic() || filters->dims()[0] == 1 ||
        filters->dims()[0] == filters->get_shape().element_count())
        return;
    const std::vector<std::int64_t> order = with_axis_last(0, rank);
    builder b{m, spread};
    instruction_ref narrow = before_widening(b, filters);
    const std::vector<instruction_ref> chain = views_of_literal(b.transpose(narrow, order));
    instruction_ref turned =
        chain.empty() ? b.add(op::stored_transpose{order}, narrow) : b.constant(literal{evaluate_views(chain)});
    m.replace_instruction(spread, spread->get_operator(),
                          b.convert(b.transpose(turned, inverse_permutation(order)), spread->type()));
}

} // namespace

void align_weights::apply(module& m) const {
    m.ensure_return();
    std::unordered_map<instruction_ref, instruction_ref> copies;
    std::unordered_map<instruction_ref, instruction_ref> pitched;
    for (instruction_ref ins : m.instructions()) {
        if (ins->name() == "mul")
            turn_depthwise_filters(m, ins);
        if (!is_product(ins) || std::ranges::count(types, ins->input(1)->type()) == 0)
            continue;
        builder b(m, ins);
        if (is_for_wgmma) {
            std::vector<instruction_ref> inputs = ins->inputs();
            const auto [left, is_first] = pitched.try_emplace(inputs[0]);
            if (is_first)
                left->second = pitched_copy(b, ins);
            if (std::exchange(inputs[0], left->second) != left->second)
                m.replace_instruction(ins, ins->get_operator(), inputs);
        }
        instruction_ref matrices = without_batch_broadcast(ins->input(1));
        const auto [copy, is_new] = copies.try_emplace(matrices);
        if (is_new)
            copy->second = aligned_copy(b, ins, matrices, run_ranges);
        if (copy->second == matrices && is_for_wgmma)
            copy->second = turned_copy(b, ins, matrices);
        if (copy->second == matrices)
            continue;
        std::vector<instruction_ref> inputs = ins->inputs();
        inputs[1] = b.broadcast(copy->second, inputs[1]->dims());
        m.replace_instruction(ins, ins->get_operator(), inputs);
    }
}

} // namespace ingot::passes
