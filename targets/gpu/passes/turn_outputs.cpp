#include "targets/gpu/passes/turn_outputs.hpp"

#include "passes/analysis/graph_facts.hpp"
#include "passes/analysis/memory_order.hpp"
#include "src/ops/primitives.hpp"
#include "src/ops/views/stored_transpose.hpp"

#include <ingot/builder.hpp>

#include <algorithm>

namespace ingot::passes {
namespace {

std::int64_t elements_of(instruction_ref ins) { return typical_value(ins->get_shape().element_count()); }

/// A longer sum takes more time than the stores, and hides them.
bool is_short_product(instruction_ref ins) {
    constexpr std::int64_t longest = 768;
    return is_product(ins) && size_of(ins->input(0)->type()) == 2 &&
           typical_value(ins->input(0)->dims().back()) <= longest;
}

/// True for the result of a short product or a pooling, and for a norm's unless its rows have been split.
bool is_written_by_core(instruction_ref output) {
    constexpr std::size_t most_visited = 48;
    std::vector<instruction_ref> found{output};
    for (std::size_t i = 0; i < found.size() && i < most_visited; ++i) {
        instruction_ref ins = found[i];
        if (ins->is<op::reduce>() && elements_of(ins->input(0)) >= elements_of(output))
            return true;
        if (is_short_product(ins) && elements_of(ins) == elements_of(output) && size_of(output->type()) == 2)
            return true;
        if (is_elementwise(ins) || is_rearrangement(ins) || ins->is<op::multibroadcast>())
            std::ranges::copy_if(ins->inputs(), std::back_inserter(found),
                                 [&](instruction_ref input) { return std::ranges::count(found, input) == 0; });
    }
    return false;
}

bool would_be_scattered(instruction_ref output) {
    constexpr std::int64_t many_elements = 1 << 18;
    constexpr std::int64_t shortest_side = 16;
    if (output->type() == tuple_type || elements_of(output) < many_elements || !is_written_by_core(output))
        return false;
    const std::optional<innermost_axis> innermost = estimate_innermost_axis(output);
    if (!innermost)
        return false;
    const std::span rest = std::span{output->dims()}.subspan(innermost->axis);
    return std::min(typical_value(rest[0]), typical_value(product(rest.subspan(1)))) >= shortest_side;
}

} // namespace

void turn_outputs::apply(module& m) {
    m.ensure_return();
    instruction_ref last = m.instructions().back();
    std::vector<instruction_ref> outputs = last->inputs();
    for (instruction_ref& output : outputs) {
        if (!would_be_scattered(output))
            continue;
        const std::string origin = output->origin();
        output = builder{m, last}.add(op::stored_transpose{identity_permutation(output->dims().size())}, output);
        output->set_origin(origin);
    }
    if (outputs != last->inputs())
        m.replace_return(outputs);
}

} // namespace ingot::passes
