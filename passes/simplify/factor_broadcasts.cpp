#include "passes/simplify/factor_broadcasts.hpp"

#include "passes/analysis/attribute_of.hpp"
#include "passes/analysis/graph_facts.hpp"
#include "src/ops/building.hpp"

#include <algorithm>

namespace ingot::passes {
namespace {

using op::input_refs;

/// The axes of a product's left operand.
struct operand_axes {
    std::size_t features = 0;
    std::vector<std::int64_t> positions;
    /// That of the features in the weights.
    std::int64_t in_weights = 0;
};

std::optional<operand_axes> axes_of(instruction_ref ins) {
    const std::size_t rank = ins->dims().size();
    if (ins->is<op::dot>())
        return operand_axes{rank - 1, op::axes_between(rank - 2, rank - 1), -2};
    if (ins->name() != "convolution" || attribute_of<std::int64_t>(ins, "group") != 1)
        return std::nullopt;
    const auto is_zero = [](const expr& it) { return it == 0; };
    const bool is_pointwise = product(std::span{ins->input(1)->dims()}.subspan(2)) == 1 &&
                              std::ranges::all_of(attribute_of<std::vector<expr>>(ins, "padding"), is_zero);
    return is_pointwise ? std::optional{operand_axes{1, op::axes_between(2, rank), 1}} : std::nullopt;
}

bool is_repeated(instruction_ref part, const operand_axes& axes) {
    const std::vector<expr>& own = before_broadcast(part)->dims();
    const auto missing = std::ssize(part->dims()) - std::ssize(own);
    return std::ranges::all_of(axes.positions, [&](std::int64_t it) { return it < missing || own[it - missing] == 1; });
}

bool is_worthwhile(instruction_ref joined, const operand_axes& axes) {
    constexpr std::int64_t many = 32;
    expr positions = 1;
    for (const std::int64_t axis : axes.positions)
        positions = positions * joined->dims()[axis];
    std::int64_t repeated = 0;
    for (instruction_ref part : joined->inputs()) {
        if (!part->dims()[axes.features].is_constant())
            return false;
        repeated += is_repeated(part, axes) ? part->dims()[axes.features].constant() : 0;
    }
    const std::int64_t all = joined->dims()[axes.features].constant();
    return typical_value(positions) >= many && repeated >= many && repeated * 8 >= all && repeated < all;
}

/// Some of the parts, each with its slice of the weights.
struct share {
    input_refs parts;
    input_refs weights;
};

void rewrite(module& m, instruction_ref ins, const operand_axes& axes) {
    builder b{m, ins};
    share varying;
    share repeated;
    expr first = 0;
    for (instruction_ref part : ins->input(0)->inputs()) {
        const expr end = first + part->dims()[axes.features];
        instruction_ref weights = b.slice(ins->input(1), axes.in_weights, std::exchange(first, end), end);
        if (!is_repeated(part, axes)) {
            varying.parts.push_back(part);
            varying.weights.push_back(weights);
            continue;
        }
        std::vector<expr> once = part->dims();
        for (const std::int64_t axis : axes.positions)
            once[axis] = 1;
        // This share is stored, so in 16 bits it could overflow where the whole sum does not.
        repeated.parts.push_back(op::widen(b, b.broadcast(before_broadcast(part), once)));
        repeated.weights.push_back(op::widen(b, weights));
    }
    const auto multiply = [&](const share& it) {
        return op::widen(b, b.add(ins->get_operator(), b.add(ins->input(0)->get_operator(), it.parts),
                                  b.add(op::concat{axes.in_weights}, it.weights)));
    };
    instruction_ref common = multiply(repeated);
    m.replace_instruction(ins, b.convert(b.elementwise("add", {multiply(varying), common}), ins->type()));
}

} // namespace

void factor_broadcasts::apply(module& m) {
    m.ensure_return();
    for (instruction_ref ins : m.instructions()) {
        const std::optional<operand_axes> axes = axes_of(ins);
        if (!axes || !is_float(ins->type()) || size_of(ins->type()) < 2 || !is_stored(ins->input(1)))
            continue;
        instruction_ref joined = ins->input(0);
        if (joined->is<op::concat>() && is_used_once(joined) && joined->dims().size() == ins->dims().size() &&
            normalize_axis(joined->as<op::concat>().axis, joined->dims().size()) == axes->features &&
            is_worthwhile(joined, *axes))
            rewrite(m, ins, *axes);
    }
}

} // namespace ingot::passes
