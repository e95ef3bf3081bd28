#include "passes/graph_facts.hpp"
#include "passes/passes.hpp"
#include "src/ops/primitives.hpp"

#include <ingot/builder.hpp>

#include <algorithm>

namespace ingot::passes {
namespace {

struct shared_right_operand {
    static auto matcher() { return match::where(is_product); }

    static void apply(module& m, const match::result& found) {
        instruction_ref left = found.root->input(0);
        instruction_ref right = before_broadcast(found.root->input(1));
        const std::span<const expr> dims = right->dims();
        if (left->dims().size() == 2 || dims.size() < 2 || product(dims.first(dims.size() - 2)) != 1 ||
            !std::ranges::equal(dims.last(2), std::span{found.root->input(1)->dims()}.last(2)))
            return;
        builder b{m, found.root};
        const expr rows = product(std::span{left->dims()}.first(left->dims().size() - 1));
        instruction_ref flat = b.add(found.root->get_operator(), b.reshape(left, {rows, left->dims().back()}),
                                     b.reshape(right, {dims[dims.size() - 2], dims.back()}));
        m.replace_instruction(found.root, b.reshape(flat, found.root->dims()));
    }
};

} // namespace

void flatten_dots::apply(module& m) { match::find_matches(m, shared_right_operand{}); }

} // namespace ingot::passes
