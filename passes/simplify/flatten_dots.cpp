#include "passes/analysis/graph_facts.hpp"
#include "passes/passes.hpp"
#include "src/ops/primitives.hpp"

#include <ingot/builder.hpp>

#include <algorithm>

namespace ingot::passes {
namespace {

bool is_one_matrix(instruction_ref operand) {
    const std::span<const expr> dims = before_broadcast(operand)->dims();
    return dims.size() >= 2 && product(dims.first(dims.size() - 2)) == 1 &&
           std::ranges::equal(dims.last(2), std::span{operand->dims()}.last(2));
}

/// Inputs alternate between the left and the right side: the operands, and then any scales.
struct shared_right_operand {
    static auto matcher() { return match::where(is_product); }

    static void apply(module& m, const match::result& found) {
        std::vector<instruction_ref> inputs = found.root->inputs();
        if (inputs[0]->dims().size() == 2 || !is_one_matrix(inputs[1]) || !is_one_matrix(inputs.back()))
            return;
        builder b{m, found.root};
        for (std::size_t i = 0; i < inputs.size(); ++i) {
            instruction_ref source = i % 2 == 0 ? inputs[i] : before_broadcast(inputs[i]);
            const std::span<const expr> dims = source->dims();
            inputs[i] = b.reshape(source, {product(dims.first(dims.size() - 1)), dims.back()});
        }
        m.replace_instruction(found.root, b.reshape(b.add(found.root->get_operator(), inputs), found.root->dims()));
    }
};

} // namespace

void flatten_dots::apply(module& m) { match::find_matches(m, shared_right_operand{}); }

} // namespace ingot::passes
