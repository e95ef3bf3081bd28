#include "targets/gpu/passes/fuse_norms.hpp"

#include "passes/fusion/fusion_state.hpp"
#include "src/ops/primitives.hpp"
#include "src/ops/reductions/inline_sum.hpp"

#include <algorithm>

namespace ingot::passes {
namespace {

bool is_one_row(instruction_ref ins) {
    constexpr std::int64_t longest = 16384;
    const expr count = ins->get_shape().element_count();
    return !ins->dims().empty() && count == ins->dims().back() && count.is_constant() && count.constant() <= longest;
}

bool is_sum_of_row(instruction_ref ins) {
    return ins->name() == "reduce_sum" && ins->type() == float_type && is_one_row(ins->input(0)) &&
           ins->get_shape().element_count() == 1;
}

/// A GEMV whose lanes have time to spare, as those that decode weights have not. Every block repeats the norm, which
/// for very many of them costs more than the launch.
bool streams_weights(instruction_ref product, instruction_ref row) {
    constexpr std::int64_t least_weights = 1 << 16;
    constexpr std::int64_t most_weights = 1 << 26;
    if (!product->is<op::dot>() || product->input(0) != row || !is_one_row(row) || size_of(row->type()) < 2)
        return false;
    instruction_ref weights = product->input(1);
    const expr count = weights->get_shape().element_count();
    while (fusion::is_simple_view(weights))
        weights = weights->input(0);
    return fusion::is_source(weights) && count.is_constant() && count.constant() >= least_weights &&
           count.constant() <= most_weights && row->dims().back() % 8 == 0;
}

/// True if `sum` only leads, through a few cheap ops and further such sums, to the rows of such products.
bool only_feeds_products(instruction_ref sum) {
    constexpr std::size_t most_ops = 32;
    std::vector<instruction_ref> found{sum};
    for (std::size_t i = 0; i < found.size(); ++i) {
        for (instruction_ref user : found[i]->outputs()) {
            if (streams_weights(user, found[i]) || std::ranges::count(found, user) != 0)
                continue;
            const bool is_cheap = is_elementwise(user) && fusion::ops_of(user) <= fusion::cheap_ops;
            if (found.size() == most_ops || !(is_cheap || fusion::is_simple_view(user) || is_sum_of_row(user)))
                return false;
            found.push_back(user);
        }
    }
    return true;
}

} // namespace

void fuse_norms::apply(module& m) const {
    std::vector<instruction_ref> sums = m.instructions();
    std::erase_if(sums, [](instruction_ref ins) { return !is_sum_of_row(ins) || !only_feeds_products(ins); });
    for (instruction_ref ins : sums)
        m.replace_instruction(ins, op::inline_sum{}, ins->inputs());
}

} // namespace ingot::passes
