#include "targets/cpu/passes/transpose_results.hpp"

#include "passes/analysis/memory_order.hpp"
#include "src/ops/views/stored_transpose.hpp"

#include <ingot/analysis/sizes.hpp>
#include <ingot/builder.hpp>

namespace ingot::passes {
namespace {

/// A scatter of fewer elements costs less than another kernel.
constexpr std::int64_t least_elements = 1024;

bool would_scatter(instruction_ref result) {
    const std::optional<innermost_axis> found = estimate_innermost_axis(result);
    return found && found->follows_core && found->axis != last_long_axis(result) &&
           typical_value(result->get_shape().element_count()) >= least_elements;
}

} // namespace

void transpose_results::apply(module& m) {
    m.ensure_return();
    instruction_ref end = m.instructions().back();
    std::vector<instruction_ref> results = end->inputs();
    for (instruction_ref& result : results)
        if (would_scatter(result))
            result = builder{m, end}.add(op::stored_transpose{identity_permutation(result->dims().size())}, result);
    if (results != end->inputs())
        m.replace_return(results);
}

} // namespace ingot::passes
