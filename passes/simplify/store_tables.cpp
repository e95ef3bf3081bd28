#include "passes/simplify/store_tables.hpp"

#include "passes/analysis/graph_facts.hpp"
#include "passes/analysis/memory_order.hpp"
#include "src/ops/primitives.hpp"
#include "src/ops/views/stored_transpose.hpp"

#include <ingot/builder.hpp>

#include <algorithm>

namespace ingot::passes {
namespace {

/// A table is worth a kernel if each of its elements is read this often.
constexpr std::int64_t least_reads = 8;
constexpr std::int64_t most_widened = 1 << 16;

bool is_read_often(instruction_ref table, instruction_ref reader) {
    const std::int64_t elements = typical_value(table->get_shape().element_count());
    return elements > 1 && typical_value(reader->get_shape().element_count()) >= least_reads * elements;
}

/// Indices that come from a float took several slow steps.
bool is_from_floats(instruction_ref indices, bool through_views, int depth = 0) {
    const int deepest = through_views ? 10 : 6;
    const bool is_view = through_views ? indices->get_operator().is_view() : is_rearrangement(indices);
    if (depth == deepest || !(is_elementwise(indices) || is_view))
        return false;
    return std::ranges::any_of(indices->inputs(), [&](instruction_ref input) {
        return is_float(input->type()) || is_from_floats(input, through_views, depth + 1);
    });
}

void store_indices(module& m, instruction_ref gather, bool through_views) {
    instruction_ref indices = gather->input(1);
    if (!is_read_often(indices, gather) || !is_from_floats(indices, through_views))
        return;
    instruction_ref stored =
        builder{m, gather}.add(op::stored_transpose{identity_permutation(indices->dims().size())}, indices);
    m.replace_instruction(gather, gather->get_operator(), gather->input(0), stored);
}

/// Several gathers along the lines of a computed image, as in the last pass of a resize, would each compute it again
/// from scattered elements.
void store_gathered(module& m, instruction_ref image) {
    const std::vector<instruction_ref> users = image->outputs();
    const auto gathers_lines = [&](instruction_ref user) {
        return user->is<op::gather>() && user->input(0) == image && is_read_often(user->input(1), user) &&
               normalize_axis(user->as<op::gather>().axis, image->dims().size()) == last_long_axis(image);
    };
    if (users.size() < 2 || !std::ranges::all_of(users, gathers_lines) || !lies_in_lines(image))
        return;
    const std::vector<instruction_ref> all = m.instructions();
    builder b{m, *std::ranges::find_first_of(all, users)};
    instruction_ref stored = b.add(op::stored_transpose{identity_permutation(image->dims().size())}, image);
    for (instruction_ref gather : users)
        m.replace_instruction(gather, gather->get_operator(), stored, gather->input(1));
}

/// The lanes of a sum of products lie along the innermost dimension of the larger factor.
std::optional<std::size_t> axis_to_turn(instruction_ref weights, instruction_ref product) {
    const std::optional<innermost_axis> innermost = estimate_innermost_axis(product);
    const std::size_t missing = product->dims().size() - weights->dims().size();
    if (!innermost || innermost->axis < missing)
        return std::nullopt;
    const std::size_t axis = innermost->axis - missing;
    return weights->dims()[axis] == 1 || axis == last_long_axis(weights) ? std::nullopt : std::optional{axis};
}

/// Weights that need no turn are stored too if they are converted, as each read would do that again.
void turn_weights(module& m, instruction_ref product) {
    std::vector<instruction_ref> factors = product->inputs();
    for (instruction_ref& factor : factors) {
        instruction_ref weights = before_broadcast(factor);
        if (!is_read_often(weights, product) || !weights->can_eval())
            continue;
        const std::size_t rank = weights->dims().size();
        const std::optional<std::size_t> axis = axis_to_turn(weights, product);
        if (!axis && (is_stored(weights) || typical_value(weights->get_shape().element_count()) > most_widened))
            continue;
        const std::vector<std::int64_t> order = axis ? with_axis_last(*axis, rank) : identity_permutation(rank);
        builder b{m, product};
        instruction_ref turned = b.constant(literal{b.add(op::stored_transpose{order}, weights)->eval()});
        factor = b.broadcast(b.transpose(turned, inverse_permutation(order)), product->dims());
    }
    if (factors != product->inputs())
        m.replace_instruction(product, product->get_operator(), factors);
}

} // namespace

void store_tables::apply(module& m) const {
    m.ensure_return();
    for (instruction_ref ins : m.instructions()) {
        if (ins->is<op::gather>())
            store_indices(m, ins, stores_taps);
        else if (stores_taps && is_elementwise(ins))
            store_gathered(m, ins);
        else if (turns_weights && ins->name() == "reduce_sum" && ins->input(0)->name() == "mul")
            turn_weights(m, ins->input(0));
    }
}

} // namespace ingot::passes
