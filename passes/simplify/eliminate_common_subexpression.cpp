#include "passes/passes.hpp"
#include "src/base/expr_node.hpp"

#include <algorithm>
#include <unordered_set>

namespace ingot::passes {
namespace {

struct same_value {
    std::size_t operator()(instruction_ref ins) const {
        std::size_t seed = hash_combine(ins->get_operator().hash(), ins->type());
        for (instruction_ref input : ins->inputs())
            seed = hash_combine(seed, std::hash<instruction_ref>{}(input));
        if (ins->is_literal()) {
            // The first bytes tell weights apart without reading them all.
            const std::size_t bytes = ins->get_shape().bytes();
            const std::string_view start(ins->get_literal().data(), std::min<std::size_t>(bytes, 256));
            seed = hash_combine(hash_combine(seed, bytes), std::hash<std::string_view>{}(start));
        }
        return seed;
    }

    bool operator()(instruction_ref a, instruction_ref b) const {
        return a->inputs() == b->inputs() && a->module_inputs() == b->module_inputs() &&
               a->get_operator() == b->get_operator() && (!a->is_literal() || a->get_literal() == b->get_literal());
    }
};

} // namespace

void eliminate_common_subexpression::apply(module& m) {
    m.ensure_return();
    std::unordered_set<instruction_ref, same_value, same_value> seen;
    for (instruction_ref ins : m.instructions())
        if (const auto [earlier, is_new] = seen.insert(ins); !is_new)
            m.replace_instruction(ins, *earlier);
}

} // namespace ingot::passes
