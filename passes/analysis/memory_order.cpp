#include "passes/analysis/memory_order.hpp"

#include "passes/analysis/graph_element.hpp"
#include "passes/analysis/graph_facts.hpp"
#include "passes/fusion/ordering_cores.hpp"
#include "src/ops/primitives.hpp"
#include "src/ops/views/stored_transpose.hpp"

#include <algorithm>

namespace ingot {
namespace {

constexpr std::size_t longest_path = 64;

bool is_dense_convolution(instruction_ref ins) {
    return (ins->name() == "convolution" || ins->name() == "quant_convolution") &&
           (ins->input(1)->dims()[1] != 1 || ins->input(0)->dims()[1] == 1);
}

/// The input whose order a kernel would keep, or null.
instruction_ref leading_input(instruction_ref ins) {
    if (ins->inputs().empty() || !ins->module_inputs().empty())
        return nullptr;
    if (ins->get_operator().is_view())
        return ins->inputs().size() == 1 || ins->is<op::gather>() || ins->is<op::concat>() ? ins->input(0) : nullptr;
    const auto size = [&](instruction_ref input) {
        const bool fits = input->type() != tuple_type && input->dims().size() == ins->dims().size();
        return fits ? typical_value(before_broadcast(input)->get_shape().element_count()) : -1;
    };
    instruction_ref largest = is_elementwise(ins) ? std::ranges::max(ins->inputs(), {}, size) : ins->input(0);
    return size(largest) < 0 ? nullptr : largest;
}

/// True for a reduction, or for what takes in a broadcast function of one, as a norm does.
bool is_reduced(instruction_ref ins) {
    constexpr std::size_t most_visited = 32;
    std::vector<instruction_ref> found{ins};
    for (std::size_t i = 0; i < found.size() && i < most_visited; ++i) {
        if (found[i]->is<op::reduce>())
            return true;
        if (is_elementwise(found[i]) || is_rearrangement(found[i]) || found[i]->is<op::multibroadcast>())
            std::ranges::copy_if(found[i]->inputs(), std::back_inserter(found),
                                 [&](instruction_ref input) { return i > 0 || input->is<op::multibroadcast>(); });
    }
    return false;
}

/// The dimension of `ins` that runs along the dimension `axis` of its leading input.
std::optional<std::size_t> axis_after(instruction_ref ins, std::size_t axis) {
    if (ins->is<op::gather>()) {
        const std::size_t along = normalize_axis(ins->as<op::gather>().axis, ins->input(0)->dims().size());
        if (axis >= along && axis + ins->input(1)->dims().size() == 0)
            return std::nullopt;
        return axis < along ? axis : axis + ins->input(1)->dims().size() - 1;
    }
    if (!ins->get_operator().is_view() || ins->is<op::unfold>())
        return axis;
    const tensor_index own = index_symbols("i", ins->dims());
    const std::vector<index_source> sources = sources_of(ins, own);
    for (std::size_t d = own.size(); d-- > 0 && !sources.empty();)
        if (own[d].is_symbol() && sources[0].index[axis].depends_on(own[d]))
            return d;
    return std::nullopt;
}

} // namespace

std::vector<std::int64_t> with_axis_last(std::size_t axis, std::size_t rank) {
    std::vector<std::int64_t> order = identity_permutation(rank);
    const auto moved = order.begin() + static_cast<std::ptrdiff_t>(axis);
    std::rotate(moved, moved + 1, order.end());
    return order;
}

std::optional<std::size_t> last_long_axis(instruction_ref ins) {
    for (std::size_t d = ins->dims().size(); d-- > 0;)
        if (ins->dims()[d] != 1)
            return d;
    return std::nullopt;
}

std::optional<innermost_axis> estimate_innermost_axis(instruction_ref ins) {
    const auto decides = [](instruction_ref x) {
        return x->is_parameter() || x->is<op::stored_transpose>() || is_product(x) || is_dense_convolution(x) ||
               ordering_family(x);
    };
    std::vector<instruction_ref> path;
    for (; ins != nullptr && ins->type() != tuple_type && !decides(ins) && path.size() < longest_path;
         ins = leading_input(ins))
        path.push_back(ins);
    if (ins == nullptr || ins->type() == tuple_type || !decides(ins))
        return std::nullopt;

    bool follows_core = is_product(ins) || is_dense_convolution(ins);
    std::optional<std::size_t> axis = is_dense_convolution(ins) && ins->dims()[1] != 1 ? 1 : last_long_axis(ins);
    for (; axis && !path.empty(); path.pop_back()) {
        follows_core = follows_core || is_reduced(path.back());
        axis = axis_after(path.back(), *axis);
        if (axis && path.back()->dims()[*axis] == 1)
            return std::nullopt;
    }
    return axis ? std::optional{innermost_axis{*axis, follows_core}} : std::nullopt;
}

bool lies_in_lines(instruction_ref image) {
    const std::optional<innermost_axis> found = estimate_innermost_axis(image);
    return found && found->axis == last_long_axis(image);
}

} // namespace ingot
