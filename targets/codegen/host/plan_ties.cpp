#include "passes/memory/storage.hpp"
#include "passes/memory/ties.hpp"
#include "src/ops/attention/caches.hpp"
#include "src/ops/control_flow.hpp"
#include "src/ops/ordering/updates.hpp"
#include "targets/codegen/host/lower.hpp"

#include <algorithm>
#include <tuple>

namespace ingot::codegen {
namespace {

using method = runtime::tied_buffer::method;

/// True if every kernel that reads the input comes before the first that writes any of the output.
bool can_overwrite(const module& m, const buffer_map& buffers, instruction_ref input, instruction_ref output) {
    if (output == input)
        return true;
    // An input that is another output too is copied there after all kernels.
    if (is_returned(input))
        return false;
    // An input that is updated in the output's memory is copied there before all kernels.
    if (std::ranges::any_of(m.get_parameters(), [&](instruction_ref each) { return buffers.owner_of(each) == output; }))
        return false;
    bool is_written = false;
    for (instruction_ref ins : m.instructions()) {
        if (!is_kernel(ins))
            continue;
        is_written = is_written || std::ranges::any_of(results_of(ins), [&](instruction_ref result) {
                         return buffers.owner_of(result) == output;
                     });
        if (is_written && std::ranges::find(ins->inputs(), input) != ins->inputs().end())
            return false;
    }
    return true;
}

} // namespace

std::vector<runtime::tied_buffer> plan_ties(const module& m, const compile_options& options) {
    const buffer_map buffers{m};
    const bool is_straight = !op::has_control(m);
    const std::vector<instruction_ref> outputs = m.get_returns();
    std::vector<runtime::tied_buffer> planned;
    std::ptrdiff_t caches = 0;
    for (const tie_info& tie : passes::resolve_ties(m, options.tie)) {
        runtime::tied_buffer& buffer = planned.emplace_back(runtime::tied_buffer{tie.output, tie.input});
        instruction_ref output = outputs[tie.output];
        instruction_ref input = m.get_parameters()[tie.input];
        const bool is_cache = op::is_cache_in_place(output) && output->input(0) == input;
        const bool is_first =
            std::ranges::find(outputs, output) - outputs.begin() == static_cast<std::ptrdiff_t>(tie.output);
        caches += is_cache ? 1 : 0;
        if (is_cache || (output->is<op::scatter_in_place>() && buffers.owner_of(input) == output && is_first))
            buffer.how = method::updated;
        else if (is_straight && can_overwrite(m, buffers, input, output))
            buffer.how = method::overwritten;
        if (const auto capacity = op::capacity_of(output); capacity && buffer.how == method::updated)
            std::tie(buffer.axis, buffer.capacity) = *capacity;
    }
    if (std::ranges::count_if(m.instructions(), op::is_cache_in_place) != caches)
        fail("the program updates a cache in place; tie that output to its input");
    return planned;
}

} // namespace ingot::codegen
