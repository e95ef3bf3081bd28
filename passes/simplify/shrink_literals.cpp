#include "passes/analysis/graph_facts.hpp"
#include "passes/passes.hpp"
#include "src/ops/primitives.hpp"

#include <ingot/builder.hpp>

#include <cstring>

namespace ingot::passes {
namespace {

bool is_one_value(const literal& values) {
    const std::size_t size = size_of(values.get_shape().type());
    return std::memcmp(values.data(), values.data() + size, values.get_shape().bytes() - size) == 0;
}

} // namespace

void shrink_literals::apply(module& m) {
    // Shorter counts are lists of axes or sizes, which fold away as they are.
    constexpr std::size_t shortest_count = 16;
    m.ensure_return();
    for (instruction_ref ins : m.instructions()) {
        if (!ins->is_literal() || ins->get_shape().elements() < 2)
            continue;
        const literal& values = ins->get_literal();
        builder b{m, ins};
        if (is_one_value(values)) {
            const argument first{shape{ins->type()}};
            std::memcpy(first.data(), values.data(), size_of(ins->type()));
            m.replace_instruction(ins, b.broadcast(b.constant(literal{first}), ins->dims()));
        } else if (ins->get_shape().elements() >= shortest_count && counts_from_zero(ins)) {
            instruction_ref count = b.add(op::iota{ins->get_shape().elements()});
            m.replace_instruction(ins, b.reshape(b.convert(count, ins->type()), ins->dims()));
        }
    }
}

} // namespace ingot::passes
