#include "src/quantize/layers.hpp"

#include "passes/analysis/graph_facts.hpp"
#include "src/ops/primitives.hpp"

#include <algorithm>
#include <map>
#include <optional>

namespace ingot::quantizing {
namespace {

bool is_made_of_literal(instruction_ref ins) {
    while (is_rearrangement(ins) || (ins->is<op::convert>() && is_float(ins->input(0)->type())))
        ins = ins->input(0);
    return ins->is_literal() && size_of(ins->type()) > 1;
}

argument value_of(instruction_ref ins) {
    return ins->is_literal() ? ins->get_literal().get_argument()
                             : ins->get_operator().evaluate(ins->get_shape(), {value_of(ins->input(0))});
}

std::optional<layer> as_layer(module& m, instruction_ref ins, bool with_convolutions) {
    const bool is_dot = ins->is<op::dot>();
    if ((!is_dot && !(with_convolutions && ins->name() == "convolution")) || compute_type(ins->type()) != float_type ||
        size_of(ins->type()) == 1)
        return std::nullopt;
    instruction_ref weights = before_broadcast(ins->input(1));
    const std::span<const expr> dims = ins->input(1)->dims();
    if (!is_made_of_literal(weights) || ins->input(0)->can_eval() || weights->get_shape().dynamic() ||
        weights->get_shape().elements() == 0 || !std::ranges::equal(weights->dims(), is_dot ? dims.last(2) : dims))
        return std::nullopt;
    // An outer product has no sum over channels to gain from. Of a narrow group, a matrix instruction for 8 bits
    // would mostly multiply padding.
    constexpr std::int64_t narrow_group = 16;
    if (weights->dims()[is_dot ? 0 : 1] == 1 || has_groups_of_at_most(ins, narrow_group))
        return std::nullopt;
    return layer{&m, ins, weights};
}

/// PyTorch gives each of Q, K and V its own reshape of one value. This is that value, and the steps from it.
std::pair<instruction_ref, std::string> identity_of(instruction_ref activation) {
    std::string steps;
    for (; activation->inputs().size() == 1 && (is_rearrangement(activation) || activation->is<op::convert>());
         activation = activation->input(0))
        steps += to_text(activation->get_operator(), ' ');
    return {activation, steps};
}

} // namespace

bool has_groups_of_at_most(instruction_ref ins, std::int64_t channels) {
    return ins->name() == "convolution" && ins->input(1)->dims()[1] != ins->input(0)->dims()[1] &&
           proved(less_equal(ins->input(1)->dims()[1], channels));
}

bool layer::is_dot() const { return ins->is<op::dot>(); }

stored_weights layer::stored() const {
    const bool turned = is_dot() && is_matrix_transpose(weights);
    const stored_weights result{value_of(turned ? weights->input(0) : weights), is_dot() && !turned};
    if (!result.is_finite())
        fail("the weights of ", ins->describe(), " are not all finite; leave it out with keep_fp32");
    return result;
}

std::vector<layer> find_layers(module& m, bool only_weights) {
    std::vector<layer> found;
    for (instruction_ref ins : m.instructions())
        if (const std::optional<layer> each = as_layer(m, ins, !only_weights))
            found.push_back(*each);
    // Calibration cannot watch the activations in a branch or a loop.
    if (only_weights)
        for (module_ref body : m.get_sub_modules())
            std::ranges::copy(find_layers(*body, only_weights), std::back_inserter(found));
    return found;
}

std::vector<readers> group_by_activation(const std::vector<layer>& layers) {
    std::vector<readers> groups;
    std::map<std::pair<std::pair<instruction_ref, std::string>, bool>, std::size_t> numbers;
    for (const layer& it : layers) {
        const std::size_t number =
            numbers.try_emplace({identity_of(it.ins->input(0)), it.is_dot()}, groups.size()).first->second;
        groups.resize(std::max(groups.size(), number + 1));
        groups[number].layers.push_back(it);
    }
    return groups;
}

} // namespace ingot::quantizing
