#include "targets/gpu/passes/store_decoded_weights.hpp"

#include "passes/analysis/graph_facts.hpp"
#include "passes/analysis/literal_views.hpp"
#include "src/ops/views/stored_transpose.hpp"

#include <ingot/builder.hpp>

#include <algorithm>

namespace ingot::passes {
namespace {

/// On an H200, decoding in the GEMM adds 0.39 to its time, and memory moves a weight's 2.5 bytes in the time of 230
/// rows. Other chips have about as many products for each byte.
constexpr std::int64_t many_rows = 768;
/// Fewer are not worth a launch, and more would take too much scratch.
constexpr interval stored_weights{std::int64_t{1} << 18, std::int64_t{1} << 28};

/// True if `x` is computed from a literal of bytes.
bool is_decoded(instruction_ref x, bool is_computed = false, int depth = 0) {
    constexpr int deepest = 24;
    if (x->is_literal())
        return is_computed && size_of(x->type()) == 1 && x->dims().size() >= 2;
    return depth < deepest &&
           std::ranges::any_of(
               x->inputs(),
               [&](instruction_ref input) { return is_decoded(input, is_computed || is_elementwise(x), depth + 1); });
}

} // namespace

void store_decoded_weights::apply(module& m) {
    m.ensure_return();
    for (instruction_ref ins : m.instructions()) {
        if (!is_product(ins) || ins->inputs().size() != 2)
            continue;
        instruction_ref matrix = without_batch_broadcast(ins->input(1));
        const interval weights = matrix->get_shape().element_count().range();
        const expr rows = product(std::span{ins->dims()}.first(ins->dims().size() - 1));
        if (matrix->dims().size() != 2 || weights.low < stored_weights.low || weights.high > stored_weights.high ||
            rows.range().low < many_rows || !matrix->can_eval() || !is_decoded(matrix))
            continue;
        builder b{m, ins};
        instruction_ref stored = b.transpose(b.add(op::stored_transpose{{1, 0}}, matrix), {1, 0});
        m.replace_instruction(ins, ins->get_operator(), ins->input(0), b.broadcast(stored, ins->input(1)->dims()));
    }
}

} // namespace ingot::passes
